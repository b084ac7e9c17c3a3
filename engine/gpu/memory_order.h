// Takes a tensor between the model's order, in which it is shown, and the order that its kernels find in memory.
#pragma once

#include <optional>

#include "engine/graph/primitives.h"
#include "engine/tensor/transpose.h"

namespace wg {

// `moved` is as in Stored. The shape stays the model's.
inline Tensor in_memory_order(const Tensor& tensor, const std::optional<Rows>& moved) {
  return moved ? transpose_bytes(tensor, moved->length, moved->inner) : tensor;
}

inline Tensor in_model_order(const Tensor& tensor, const std::optional<Rows>& moved) {
  return moved ? transpose_bytes(tensor, moved->inner, moved->length) : tensor;
}

}  // namespace wg
