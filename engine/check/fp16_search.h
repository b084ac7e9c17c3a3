// Finds few nodes to keep in fp32 so that the others can be fp16, by running the model on the reference.
#pragma once

#include "engine/base/progress.h"
#include "engine/graph/graph.h"

namespace wg {

// In fp16, a node's operands and results are rounded, and its inner steps are not.
enum class NodeWidth {
  Fixed,  // it has no fp16 form, or no floats
  Fp16,
  Range,     // fp32: an operand or a result is too large for fp16, or a softmax's mask
  Accuracy,  // fp32: rounding it too takes the outputs past the tolerance
};

struct Fp16Choice {
  std::vector<NodeWidth> widths;  // by node
  int64_t trials = 0;
};

// Decides for each node that `widths` has as Fp16. Each that it keeps for accuracy has failed when tried alone.
// The tolerance is on each output's relative L2 error.
Fp16Choice choose_fp16_nodes(const Graph& graph, const TensorMap& inputs, std::vector<NodeWidth> widths,
                             double tolerance, const Progress& progress);

}  // namespace wg
