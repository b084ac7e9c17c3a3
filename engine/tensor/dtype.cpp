#include "engine/tensor/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <limits>

namespace wg {
namespace {

struct Layout {
  std::string_view name;
  int bits;
  int mantissa_bits = 0;
  double largest = 0;
  bool has_infinity = false;

  int bias() const { return (1 << (bits - mantissa_bits - 2)) - 1; }
  uint64_t sign_bit() const { return uint64_t{1} << (bits - 1); }
  uint64_t top_exponent() const { return (sign_bit() - 1) >> mantissa_bits << mantissa_bits; }
};

constexpr std::array<Layout, 18> kLayouts{{{"f64", 64, 52, DBL_MAX, true},
                                           {"f32", 32, 23, FLT_MAX, true},
                                           {"f16", 16, 10, 65504, true},
                                           {"bf16", 16, 7, 0x1.fep127, true},
                                           {"f8e4m3", 8, 3, 448},
                                           {"f8e5m2", 8, 2, 57344, true},
                                           {"f4e2m1", 4, 1, 6},
                                           {"i64", 64},
                                           {"i32", 32},
                                           {"i16", 16},
                                           {"i8", 8},
                                           {"i4", 4},
                                           {"u64", 64},
                                           {"u32", 32},
                                           {"u16", 16},
                                           {"u8", 8},
                                           {"u4", 4},
                                           {"bool", 8}}};

const Layout& layout_of(DType dtype) { return kLayouts[static_cast<size_t>(dtype)]; }

template <typename Word>
Word load_word(const std::byte* data, int64_t index) {
  Word word;
  std::memcpy(&word, data + index * static_cast<int64_t>(sizeof word), sizeof word);
  return word;
}

uint64_t load_bits(int bits, const std::byte* data, int64_t index) {
  switch (bits) {
    case 4: return (load_word<uint8_t>(data, index / 2) >> (index % 2 * 4)) & 15;
    case 8: return load_word<uint8_t>(data, index);
    case 16: return load_word<uint16_t>(data, index);
    case 32: return load_word<uint32_t>(data, index);
    default: return load_word<uint64_t>(data, index);
  }
}

void store_bits(int bits, std::byte* data, int64_t index, uint64_t word) {
  if (bits == 4) {
    const auto shift = index % 2 * 4;
    data[index / 2] =
        (data[index / 2] & static_cast<std::byte>(0xf0 >> shift)) | static_cast<std::byte>((word & 15) << shift);
  } else if (bits == 32) {
    std::memcpy(data + index * 4, &word, 4);
  } else {
    std::memcpy(data + index * (bits / 8), &word, bits / 8);
  }
}

double decode_narrow(const Layout& layout, uint64_t word) {
  const uint64_t magnitude = word & (layout.sign_bit() - 1);
  const uint64_t one = uint64_t{1} << layout.mantissa_bits;
  const auto exponent = static_cast<int64_t>(magnitude >> layout.mantissa_bits);
  const int64_t power = std::max<int64_t>(exponent, 1) - layout.bias() - layout.mantissa_bits;
  double value =
      static_cast<double>(magnitude % one + (exponent > 0 ? one : 0)) * std::bit_cast<double>((power + 1023) << 52);
  if (value > layout.largest) value = layout.has_infinity && magnitude == layout.top_exponent() ? INFINITY : NAN;
  return (word & layout.sign_bit()) != 0 ? -value : value;
}

uint64_t encode_narrow(const Layout& layout, double value) {
  const uint64_t sign = std::signbit(value) ? layout.sign_bit() : 0;
  if (std::isnan(value)) return layout.sign_bit() - 1;
  const bool saturates = layout.bits <= 8 && !(layout.has_infinity && std::isinf(value));
  const double magnitude = std::min(std::abs(value), saturates ? layout.largest : 2 * layout.largest);
  const int lowest_exponent = 1 - layout.bias();
  const int exponent = magnitude == 0 ? lowest_exponent : std::max(std::ilogb(magnitude), lowest_exponent);
  // A mantissa that rounds up to the next power of two carries into the exponent by itself.
  const auto mantissa = static_cast<uint64_t>(std::nearbyint(std::ldexp(magnitude, layout.mantissa_bits - exponent)));
  const uint64_t word = (static_cast<uint64_t>(exponent - lowest_exponent) << layout.mantissa_bits) + mantissa;
  return sign | (saturates ? word : std::min(word, layout.top_exponent()));
}

int64_t truncate(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(value, -0x1p63));
}

}  // namespace

std::string_view name_of(DType dtype) { return layout_of(dtype).name; }
int bits_of(DType dtype) { return layout_of(dtype).bits; }
double largest_of(DType dtype) { return layout_of(dtype).largest; }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* found =
      std::find_if(kLayouts.begin(), kLayouts.end(), [&](const Layout& layout) { return layout.name == name; });
  if (found == kLayouts.end()) return std::nullopt;
  return static_cast<DType>(found - kLayouts.begin());
}

int64_t wrap_to(DType dtype, int64_t value) {
  if (dtype == DType::Bool) return value != 0 ? 1 : 0;
  const int unused = 64 - bits_of(dtype);
  const uint64_t raised = static_cast<uint64_t>(value) << unused;
  return is_signed_integer(dtype) ? static_cast<int64_t>(raised) >> unused : static_cast<int64_t>(raised >> unused);
}

double load_real(DType dtype, const std::byte* data, int64_t index) {
  if (dtype == DType::F32) return load_word<float>(data, index);
  if (dtype == DType::F64) return load_word<double>(data, index);
  if (dtype == DType::U64) return static_cast<double>(load_word<uint64_t>(data, index));
  if (is_float(dtype)) return decode_narrow(layout_of(dtype), load_bits(bits_of(dtype), data, index));
  return static_cast<double>(load_integer(dtype, data, index));
}

int64_t load_integer(DType dtype, const std::byte* data, int64_t index) {
  if (is_float(dtype)) return truncate(load_real(dtype, data, index));
  return wrap_to(dtype, static_cast<int64_t>(load_bits(bits_of(dtype), data, index)));
}

void store_real(DType dtype, std::byte* data, int64_t index, double value) {
  uint64_t word = 0;
  if (dtype == DType::F32) {
    word = std::bit_cast<uint32_t>(static_cast<float>(value));
  } else if (dtype == DType::F64) {
    word = std::bit_cast<uint64_t>(value);
  } else if (is_float(dtype)) {
    word = encode_narrow(layout_of(dtype), value);
  } else if (dtype == DType::Bool) {
    word = value != 0 ? 1 : 0;
  } else if (dtype == DType::U64 && value >= 0x1p63 && value < 0x1p64) {
    word = static_cast<uint64_t>(value);
  } else {
    word = static_cast<uint64_t>(truncate(value));
  }
  store_bits(bits_of(dtype), data, index, word);
}

void store_integer(DType dtype, std::byte* data, int64_t index, int64_t value) {
  if (is_float(dtype)) return store_real(dtype, data, index, static_cast<double>(value));
  store_bits(bits_of(dtype), data, index, static_cast<uint64_t>(wrap_to(dtype, value)));
}

double round_to(DType dtype, double value) {
  std::array<std::byte, 8> stored{};
  store_real(dtype, stored.data(), 0, value);
  return load_real(dtype, stored.data(), 0);
}

}  // namespace wg
