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
  Headroom,  // fp32: other inputs are likely to make it so
  Position,  // fp32: it works out a position or a size
  Accuracy,  // fp32: rounding it too takes the outputs past the tolerance
};

struct Fp16Choice {
  std::vector<NodeWidth> widths;  // by node
  int64_t trials = 0;
};

// How far a trial's outputs are from those in fp32. Both are all the graph's.
using OutputError = std::function<double(const std::vector<Tensor>& trial, const std::vector<Tensor>& exact)>;

// Decides for each node that `widths` has as Fp16. Those that matter least to the outputs are made fp16 first.
// `other_inputs` serve only to find large values.
Fp16Choice choose_fp16_nodes(const Graph& graph, const TensorMap& inputs, const std::vector<TensorMap>& other_inputs,
                             std::vector<NodeWidth> widths, const OutputError& error, double tolerance,
                             const Progress& progress);

}  // namespace wg
