// Makes up the inputs that the user did not give, and checks the indices that are known before a run.
#pragma once

#include "engine/onnx/import.h"

namespace wg {

// Throws if an index that follows from constants and the given inputs by integer steps is out of range.
void check_given_indices(const Model& model);

// Those of `pending` that have no tensor. It takes the lowered graph, which shows how each input is used.
void seed_inputs(uint64_t seed, std::vector<ValueId> pending, Model& model);

}  // namespace wg
