// One step of reverse-mode differentiation, on the reference. It is for ranking values by how much they matter, so a
// step function counts as the identity and a scatter as a sum.
#pragma once

#include "engine/graph/graph.h"

namespace wg {

using Gradient = std::vector<double>;

// From the gradient at a float value, one for each of its operands. Those of integers, of a convolution's filters and
// of the constants that are multiplied or gathered are left empty.
std::vector<Gradient> operand_gradients(const Graph& graph, ValueId id, const std::vector<Tensor>& operands,
                                        const Tensor& result, const Gradient& gradient);

}  // namespace wg
