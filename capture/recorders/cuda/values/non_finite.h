// Finds the NaNs and infinities that arithmetic can make, among raw bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace wg::cuda_recorder {

class NonFiniteFinder {
 public:
  // Nothing for a type that is no float of 16 bits or more.
  static std::optional<NonFiniteFinder> of(std::string_view dtype);

  size_t width() const { return width_; }
  // The offset of the first one at or after `offset`, or the size of the bytes. Other NaNs are passed over: negative
  // integers look like those.
  size_t find(std::span<const std::byte> bytes, size_t offset = 0) const;

 private:
  NonFiniteFinder(size_t width, int mantissa_bits) : width_(width), mantissa_bits_(mantissa_bits) {}
  template <typename Word>
  size_t find_in_words(std::span<const std::byte> bytes, size_t offset) const;

  size_t width_;
  int mantissa_bits_;
};

}  // namespace wg::cuda_recorder
