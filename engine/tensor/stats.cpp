#include "engine/tensor/stats.h"

#include <algorithm>
#include <cstring>

namespace wg {
namespace {

uint64_t hash_of(ByteSpan bytes) {
  uint32_t low = 0;
  uint32_t high = 0;
  for (size_t offset = 0; offset < bytes.size(); offset += 4) {
    uint32_t word = 0;
    std::memcpy(&word, &bytes[offset], std::min<size_t>(4, bytes.size() - offset));
    uint32_t mixed = (word ^ (static_cast<uint32_t>(offset / 4 + 1) * 0x9e3779b1U)) * 0x85ebca6bU;
    mixed ^= mixed >> 15;
    low += mixed;
    high += mixed * (mixed | 1U);
  }
  return uint64_t{high} << 32 | low;
}

}  // namespace

TensorStats compute_stats(const Tensor& tensor) {
  TensorStats stats{.hash = hash_of(tensor.bytes.span)};
  const int64_t count = tensor.count();
  double sum = 0;
  double min = INFINITY;
  double max = -min;
  for (int64_t i = 0; i < count; ++i) {
    const double value = tensor.real(i);
    if (std::isfinite(value)) {
      min = std::min(min, value);
      max = std::max(max, value);
      sum += value;
      stats.zero_count += value == 0 ? 1 : 0;
    } else {
      ++(std::isnan(value) ? stats.nan_count : stats.inf_count);
    }
  }
  if (const int64_t finite_count = count - stats.nan_count - stats.inf_count; finite_count > 0) {
    stats.min = min;
    stats.max = max;
    stats.mean = sum / static_cast<double>(finite_count);
  }
  return stats;
}

}  // namespace wg
