// The statistics of a part of a tensor. Those of its parts add up to the whole's, so an unchanged part is read once.
#pragma once

#include "engine/tensor/stats.h"

namespace wg {

struct PartialStats {
  double min = INFINITY;
  double max = -INFINITY;
  double sum = 0;
  int64_t finite_count = 0;
  int64_t nan_count = 0;
  int64_t inf_count = 0;
  int64_t zero_count = 0;
  uint32_t hash_low = 0;
  uint32_t hash_high = 0;

  void add(const PartialStats& other);
  TensorStats finish() const;
};

// `bytes` hold whole elements, and lie `offset` bytes into the tensor, which is a multiple of 4.
PartialStats partial_stats(DType dtype, ByteSpan bytes, int64_t offset);

}  // namespace wg
