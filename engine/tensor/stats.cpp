#include "engine/tensor/stats.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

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

template <typename Load>
TensorStats stats_with(const Tensor& tensor, Load load) {
  TensorStats stats{.hash = hash_of(tensor.bytes.span)};
  const int64_t count = tensor.count();
  double sum = 0;
  double min = INFINITY;
  double max = -min;
  for (int64_t i = 0; i < count; ++i) {
    const double value = load(i);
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

template <typename Word, typename Decode>
TensorStats stats_of_words(const Tensor& tensor, Decode decode) {
  return stats_with(tensor, [&, data = tensor.bytes.span.data()](size_t i) -> double {
    Word word;
    std::memcpy(&word, data + i * sizeof word, sizeof word);
    return decode(word);
  });
}

}  // namespace

// A recording takes these of gigabytes, so the usual types skip the general way to read an element.
TensorStats compute_stats(const Tensor& tensor) {
  switch (tensor.dtype) {
    case DType::F32: return stats_of_words<float>(tensor, std::identity());
    case DType::U32: return stats_of_words<uint32_t>(tensor, std::identity());
    case DType::U8: return stats_of_words<uint8_t>(tensor, std::identity());
    case DType::BF16:
      return stats_of_words<uint16_t>(tensor, [](uint32_t word) { return std::bit_cast<float>(word << 16); });
    case DType::F16: {
      static const std::vector<float> halves = [] {
        std::vector<float> all;
        for (uint32_t word = 0; word <= UINT16_MAX; ++word)
          all.push_back(static_cast<float>(load_real(DType::F16, reinterpret_cast<const std::byte*>(&word), 0)));
        return all;
      }();
      return stats_of_words<uint16_t>(tensor, [&](uint16_t word) { return halves[word]; });
    }
    default: return stats_with(tensor, [&](int64_t i) { return tensor.real(i); });
  }
}

}  // namespace wg
