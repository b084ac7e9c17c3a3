// Finds the values that are on their way into a softmax, where -Inf and the lowest float mean "hidden".
#pragma once

#include "engine/graph/graph.h"

namespace wg {

// The values that reach a softmax through nothing but moves and simple arithmetic.
std::vector<bool> values_before_softmax(const Graph& graph);

// Those of them that may hold masking values: they come in the same way from a huge constant, a logarithm or an input.
std::vector<bool> mask_values(const Graph& graph);

struct Infinities {
  bool negative = false;
  bool positive = false;
};

// Those that each value may hold on purpose: a mask's, and a scalar constant's that is only moved about or added.
std::vector<Infinities> intended_infinities(const Graph& graph);

}  // namespace wg
