// How far rounding each tensor of a model to fp16 would move the outputs, from one pass forwards and two backwards.
#pragma once

#include "engine/base/progress.h"
#include "engine/graph/graph.h"

namespace wg {

// By value: its share of the squared relative L2 error of the float outputs, to first order. It is 0 for a step inside
// a node.
std::vector<double> fp16_sensitivities(const Graph& graph, const TensorMap& inputs, const Progress& progress);

}  // namespace wg
