// The nodes that need fp32 for inputs other than those at hand, though these do not show it.
#pragma once

#include "engine/graph/graph.h"

namespace wg {

// By node: whether it works out a position or a size in floats, as for rotary angles or a Resize. A longer input makes
// such numbers larger, and fp16 counts only to 2,048.
std::vector<bool> counting_nodes(const Graph& graph);

// By value, from the largest finite magnitude of each: whether it is past half of fp16's range, or is large and the
// same step of another layer is past all of it. Which layer of a model overflows depends on the input.
std::vector<bool> values_without_headroom(const Graph& graph, const std::vector<double>& magnitudes);

}  // namespace wg
