// The statistics that a capture keeps for every tensor, whether or not it keeps the bytes.
#pragma once

#include <cmath>

#include "engine/tensor/tensor.h"

namespace wg {

struct TensorStats {
  // Over the finite elements; NaN where there are none.
  double min = NAN;
  double max = NAN;
  double mean = NAN;
  int64_t nan_count = 0;
  int64_t inf_count = 0;
  int64_t zero_count = 0;
  // Equal for equal bytes on every device. It is a sum over 32-bit words, so that a GPU can take them in any order.
  uint64_t hash = 0;
};

// resources/kernels/stats.kernel computes the same on a device.
TensorStats compute_stats(const Tensor& tensor);

}  // namespace wg
