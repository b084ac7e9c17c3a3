// Finds the values that are on their way into a softmax, where -Inf and the lowest float mean "hidden".
#pragma once

#include "engine/graph/graph.h"

namespace wg {

// The values that reach a softmax through nothing but moves and simple arithmetic.
std::vector<bool> values_before_softmax(const Graph& graph);

// Those of them that may hold masking values: they come in the same way from a huge constant, a logarithm or an input.
// An input whose values are given counts only if they are huge.
std::vector<bool> mask_values(const Graph& graph, const TensorMap& inputs = {});

struct Infinities {
  bool negative = false;
  bool positive = false;
};

// Those that each value may hold on purpose: a softmax's mask's, a missing bound's, and those of a tensor of
// nothing but zeros and infinities that is only moved about or added.
std::vector<Infinities> intended_infinities(const Graph& graph, const TensorMap& inputs);

}  // namespace wg
