#include "capture/recorders/cuda/values/non_finite.h"

#include <cstring>

namespace wg::cuda_recorder {

std::optional<NonFiniteFinder> NonFiniteFinder::of(std::string_view dtype) {
  if (dtype == "f16") return NonFiniteFinder(2, 10);
  if (dtype == "bf16") return NonFiniteFinder(2, 7);
  if (dtype == "f32") return NonFiniteFinder(4, 23);
  if (dtype == "f64") return NonFiniteFinder(8, 52);
  return std::nullopt;
}

template <typename Word>
size_t NonFiniteFinder::find_in_words(std::span<const std::byte> bytes, size_t offset) const {
  const uint64_t magnitude = static_cast<Word>(~Word{0}) >> 1;
  const uint64_t infinity = magnitude >> mantissa_bits_ << mantissa_bits_;
  const uint64_t quiet_nan = infinity | uint64_t{1} << (mantissa_bits_ - 1);
  // The GPU's own NaN has every bit but the sign set. Widened from bf16, only its first 7 mantissa bits are.
  const uint64_t least_gpu_nan = magnitude >> (mantissa_bits_ - 7) << (mantissa_bits_ - 7);
  for (Word word = 0; offset + sizeof word <= bytes.size(); offset += sizeof word) {
    std::memcpy(&word, &bytes[offset], sizeof word);
    if ((word & infinity) != infinity) continue;
    const uint64_t unsigned_word = word & magnitude;
    if (unsigned_word == infinity || unsigned_word == quiet_nan || (word >= least_gpu_nan && word <= magnitude))
      return offset;
  }
  return bytes.size();
}

size_t NonFiniteFinder::find(std::span<const std::byte> bytes, size_t offset) const {
  if (width_ == 2) return find_in_words<uint16_t>(bytes, offset);
  return width_ == 4 ? find_in_words<uint32_t>(bytes, offset) : find_in_words<uint64_t>(bytes, offset);
}

}  // namespace wg::cuda_recorder
