// Where in a PyTorch program a node came from, by the traces that the two exporters leave.
#pragma once

#include <map>
#include <string>

namespace wg {

using Metadata = std::map<std::string, std::string>;

// "encoder.layers.0.attention", or empty.
std::string module_of(const std::string& node_name, const Metadata& metadata);

// "file.py:123", or empty.
std::string source_line_of(const Metadata& metadata);

}  // namespace wg
