// Where in a PyTorch program a node came from, by the traces that the two exporters leave.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/base/frame.h"

namespace wg {

using Metadata = std::map<std::string, std::string>;

// "encoder.layers.0.attention", or empty.
std::string module_of(const std::string& node_name, const Metadata& metadata);

// The innermost frame first.
std::vector<Frame> stack_of(const Metadata& metadata);

// "file.py:123", or empty.
std::string source_line_of(const std::vector<Frame>& stack);

}  // namespace wg
