// A shape and a value for each of a model's inputs, from the user's files and flags or from the seed.
#pragma once

#include "engine/onnx/source.h"

namespace wg {

// Adds the graph's inputs, and the tensors of those that the user gave.
void bind_inputs(const std::vector<SourceInput>& inputs, const ImportOptions& options, Model& model);

// Makes up the other tensors. It takes the lowered graph, which shows how each input is used.
void seed_inputs(uint64_t seed, Model& model);

// Throws if an index that follows from the given inputs is out of range, since kernels would clamp it silently. Indices
// that pass through floats or seeded inputs are not checked.
void check_given_indices(const Model& model);

}  // namespace wg
