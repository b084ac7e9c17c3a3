// The statistics of a part of a tensor. Those of its parts add up to the whole's, so an unchanged part is read once.
#pragma once

#include "engine/tensor/stats.h"

namespace wg {

struct PartialStats {
  double min = INFINITY;
  double max = -INFINITY;
  double sum = 0;
  double sum_of_squares = 0;
  int64_t finite_count = 0;
  int64_t nan_count = 0;
  int64_t inf_count = 0;
  int64_t zero_count = 0;
  uint32_t hash_low = 0;
  uint32_t hash_high = 0;

  // Leaves the hash alone, since that is of the bytes.
  void add_element(double element) {
    if (!std::isfinite(element)) {
      ++(std::isnan(element) ? nan_count : inf_count);
      return;
    }
    min = element < min ? element : min;
    max = element > max ? element : max;
    sum += element;
    sum_of_squares += element * element;
    zero_count += element == 0 ? 1 : 0;
    ++finite_count;
  }
  void add(const PartialStats& other);
  TensorStats finish() const;
  // NaN where no element is finite.
  double rms() const { return std::sqrt(sum_of_squares / static_cast<double>(finite_count)); }
};

// `bytes` hold whole elements, and lie `offset` bytes into the tensor, which is a multiple of 4.
PartialStats partial_stats(DType dtype, ByteSpan bytes, int64_t offset);

}  // namespace wg
