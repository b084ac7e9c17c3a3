// Finds the indices of a Gather or a Scatter that are out of range, which ONNX calls an error.
#pragma once

#include <optional>

#include "engine/graph/graph.h"

namespace wg {

inline bool takes_indices(const Value& value) { return value.is<Gather>() || value.is<Scatter>(); }

// The length of the axis that a Gather or a Scatter indexes.
int64_t indexed_length(const Graph& graph, const Value& value);

// Its indices, before the views that only repeat or reorder them and can be far larger.
ValueId distinct_indices(const Graph& graph, const Value& value);

struct BadIndices {
  int64_t element = 0;  // where the first is, as a flat position
  int64_t index = 0;    // the first
  int64_t count = 0;
};

std::optional<BadIndices> find_bad_indices(const Tensor& indices, int64_t length);

}  // namespace wg
