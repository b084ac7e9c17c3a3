#include "engine/tensor/stats.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "engine/tensor/partial_stats.h"

namespace wg {
namespace {

void add_hash(ByteSpan bytes, int64_t first_word, PartialStats& stats) {
  uint32_t low = 0;
  uint32_t high = 0;
  auto position = static_cast<uint32_t>(first_word);
  const auto add = [&](uint32_t word) {
    uint32_t mixed = (word ^ (++position * 0x9e3779b1U)) * 0x85ebca6bU;
    mixed ^= mixed >> 15;
    low += mixed;
    high += mixed * (mixed | 1U);
  };
  uint32_t word = 0;
  for (; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    add(word);
  }
  if (!bytes.empty()) {
    word = 0;
    std::memcpy(&word, bytes.data(), bytes.size());
    add(word);
  }
  stats.hash_low = low;
  stats.hash_high = high;
}

template <typename Load>
PartialStats stats_with(int64_t count, Load load) {
  PartialStats stats;
  for (int64_t i = 0; i < count; ++i) stats.add_element(load(i));
  return stats;
}

template <typename Word, typename Decode>
PartialStats stats_of_words(const std::byte* data, int64_t count, Decode decode) {
  return stats_with(count, [&](size_t i) -> double {
    Word word;
    std::memcpy(&word, data + i * sizeof word, sizeof word);
    return decode(word);
  });
}

// A recording takes these of gigabytes, so the usual types skip the general way to read an element.
PartialStats stats_of_elements(DType dtype, const std::byte* data, int64_t count) {
  switch (dtype) {
    case DType::F32: return stats_of_words<float>(data, count, std::identity());
    case DType::U32: return stats_of_words<uint32_t>(data, count, std::identity());
    case DType::U8: return stats_of_words<uint8_t>(data, count, std::identity());
    case DType::BF16:
      return stats_of_words<uint16_t>(data, count, [](uint32_t word) { return std::bit_cast<float>(word << 16); });
    case DType::F16: {
      static const std::vector<float> values = [] {
        std::vector<float> all;
        for (uint32_t word = 0; word <= UINT16_MAX; ++word)
          all.push_back(static_cast<float>(load_real(DType::F16, reinterpret_cast<const std::byte*>(&word), 0)));
        return all;
      }();
      return stats_of_words<uint16_t>(data, count, [&](uint16_t word) { return values[word]; });
    }
    default: return stats_with(count, [&](int64_t i) { return load_real(dtype, data, i); });
  }
}

}  // namespace

void PartialStats::add(const PartialStats& other) {
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  sum += other.sum;
  sum_of_squares += other.sum_of_squares;
  finite_count += other.finite_count;
  nan_count += other.nan_count;
  inf_count += other.inf_count;
  zero_count += other.zero_count;
  hash_low += other.hash_low;
  hash_high += other.hash_high;
}

TensorStats PartialStats::finish() const {
  TensorStats stats{.nan_count = nan_count,
                    .inf_count = inf_count,
                    .zero_count = zero_count,
                    .hash = uint64_t{hash_high} << 32 | hash_low};
  if (finite_count > 0) {
    stats.min = min;
    stats.max = max;
    stats.mean = sum / static_cast<double>(finite_count);
  }
  return stats;
}

PartialStats partial_stats(DType dtype, ByteSpan bytes, int64_t offset) {
  PartialStats stats = stats_of_elements(dtype, bytes.data(), std::ssize(bytes) * 8 / bits_of(dtype));
  add_hash(bytes, offset / 4, stats);
  return stats;
}

TensorStats compute_stats(const Tensor& tensor) {
  PartialStats stats = stats_of_elements(tensor.dtype, tensor.bytes.span.data(), tensor.count());
  add_hash(tensor.bytes.span, 0, stats);
  return stats.finish();
}

}  // namespace wg
