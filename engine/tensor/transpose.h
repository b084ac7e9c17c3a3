// Swaps two axes in a tensor's bytes, for any element type and on every core.
#pragma once

#include "engine/tensor/tensor.h"

namespace wg {

// The elements, seen as [any, rows, columns], in the order [any, columns, rows]. The shape is left as it is.
// Throws if the tensor is no whole number of such matrices.
Tensor transpose_bytes(const Tensor& tensor, int64_t rows, int64_t columns);

}  // namespace wg
