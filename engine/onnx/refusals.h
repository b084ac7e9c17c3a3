// What in a model would be refused, whatever its inputs are.
#pragma once

#include <string>
#include <vector>

namespace wg {

struct Refusal {
  std::string what;                // "Foo", "Add before opset 7", "the input 'text': strings are not supported"
  std::vector<std::string> nodes;  // those that it concerns
  bool is_in_branch = false;       // it counts only if an If takes their branch
};

struct SortedGraph;

// The operators, and the uses of them, that cannot be lowered.
std::vector<Refusal> refused_operators(const SortedGraph& graph, int64_t opset);

// Those, and the inputs and weights that cannot be read. Throws if the file is no sound model.
std::vector<Refusal> find_refusals(const std::string& model_path);

// "Foo: a, b, and 3 more".
std::string describe(const Refusal& refusal);

}  // namespace wg
