// The scopes of a module's path.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

// "a.b.0.c" gives "a", "a.b.0" and "a.b.0.c": a list and its index are one level.
std::vector<std::string> enclosing_modules(const std::string& path);

// Adds the scopes of the node's modules and then its own, through `add`, and returns the last.
Id add_node_scopes(const Node& node, const std::function<Id(const Scope&)>& add);

}  // namespace wg::capture
