#include "engine/onnx/held_types.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace wg {
namespace {

constexpr std::array<HeldType, 5> kHeldTypes{{{18, "float8e4m3fnuz", DType::BF16, 8, 3, 8, 240},
                                              {20, "float8e5m2fnuz", DType::BF16, 8, 2, 16, 57344},
                                              {24, "float8e8m0", DType::F32, 8, 0, 127, 0x1p127},
                                              {25, "uint2", DType::U4, 2},
                                              {26, "int2", DType::I4, 2}}};

double meaning_of(const HeldType& type, int code) {
  if (!is_float(type.holder)) return is_signed_integer(type.holder) && code >= 2 ? code - 4 : code;
  if (type.mantissa_bits == 0) return code == 0xff ? NAN : std::ldexp(1, code - type.bias);
  if (code == 0x80) return NAN;
  const int one = 1 << type.mantissa_bits;
  const int exponent = code % 0x80 / one;
  const double magnitude =
      std::ldexp(code % one + (exponent > 0 ? one : 0), std::max(exponent, 1) - type.bias - type.mantissa_bits);
  return code > 0x80 ? -magnitude : magnitude;
}

}  // namespace

const HeldType* find_held_type(int64_t code) {
  const auto* found = std::ranges::find(kHeldTypes, code, &HeldType::code);
  return found == kHeldTypes.end() ? nullptr : found;
}

Tensor decode_held(const HeldType& type, const Shape& shape, ByteSpan bytes) {
  const int64_t count = element_count(shape);
  std::vector<std::byte> held(size_in_bytes(type.holder, count));
  for (int64_t i = 0; i < count; ++i) {
    const int code = static_cast<int>(bytes[i * type.bits / 8]) >> (i * type.bits % 8) & ((1 << type.bits) - 1);
    store_real(type.holder, held.data(), i, meaning_of(type, code));
  }
  return tensor_from_bytes(type.holder, shape, std::move(held));
}

}  // namespace wg
