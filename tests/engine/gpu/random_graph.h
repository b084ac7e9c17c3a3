// Makes a random graph in which each step is a node with a named output.
#pragma once

#include <functional>
#include <random>

#include "engine/graph/graph.h"

namespace wg {

// Returns the outputs. `make_input` adds an f32 input of the shape. Values stay small and smooth in their inputs.
std::vector<ValueId> grow_random_graph(Graph& graph, std::mt19937& generator,
                                       const std::function<ValueId(const Shape&)>& make_input);

}  // namespace wg
