// A matmul that reads its right operand where it is stored, a few rows at a time. A model's weights are then never
// transposed, decoded or widened whole, which would cost far more than the products of a few tokens.
#pragma once

#include <optional>

#include "engine/graph/decoding.h"

namespace wg {

struct StoredMatmul {
  std::vector<ValueId> operands;  // the left one, the stored matrix, and for codes their scales and zero points
  bool is_transposed = false;
  std::optional<Blocks> blocks;
  bool is_shifted = false;  // it holds integers, and the last operand is taken off each column
};

// Nothing unless the value is a product of matrices, of floats or with 8-bit integers on the right. It never looks
// behind a known value, and takes scaled codes only if it `may_decode`.
std::optional<StoredMatmul> as_stored_matmul(const Graph& graph, const TensorMap& known, ValueId id, bool may_decode);

Tensor evaluate_stored_matmul(const Value& value, const StoredMatmul& form, const std::vector<Tensor>& operands);

}  // namespace wg
