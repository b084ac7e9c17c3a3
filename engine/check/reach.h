// Which elements of a step are computed from flagged ones. It takes time in step with the tensors, not their products.
#pragma once

#include "engine/check/steps.h"

namespace wg {

using FlagMap = std::map<ValueId, Flags>;

// Indices and conditions are taken from `known`, or computed from it.
Flags reached(const Graph& graph, const TensorMap& known, ValueId id, const FlagMap& flags);

// Whether each element in `result_flags` is computed from a flagged element of the known values.
bool is_all_reached(const Graph& graph, const TensorMap& known, FlagMap flags, ValueId result,
                    const Flags& result_flags);

}  // namespace wg
