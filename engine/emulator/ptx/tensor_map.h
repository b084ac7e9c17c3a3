// The 128 bytes that describe a tensor to the bulk tensor copies. Their layout is not documented: these fields are
// where cuTensorMapEncodeTiled of CUDA 13.0 puts them for an H100.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace wg::emulator::ptx {

class TensorMap {
 public:
  static constexpr int kMostAxes = 5;
  // In the order of tensormap.replace's words for them. Axis 0 is the innermost, and a stride's axis 0 is the next.
  enum class Field { Address, LastAxis, Box, Size, Stride, Step, ElementType, Interleave, Swizzle, FillsWithNan };

  std::array<std::byte, 128> bytes{};

  // The values are those that tensormap.replace takes. Strides count bytes, and sizes, boxes and steps elements.
  uint64_t get(Field field, int axis = 0) const;
  void set(Field field, int axis, uint64_t value);

  uint32_t element_bytes() const;
  // The bytes of a row that are permuted, or 16 for no swizzle.
  uint32_t swizzle_span() const { return 16U << get(Field::Swizzle); }

 private:
  uint64_t bits(int first, int count) const;
  void set_bits(int first, int count, uint64_t value);
};

}  // namespace wg::emulator::ptx
