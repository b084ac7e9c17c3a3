#include "engine/emulator/numbers.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace wg::emulator {
namespace {

constexpr int kDoubleFraction = 52;
constexpr int kDoubleBias = 1023;
constexpr int kTf32Padding = 13;

struct Format {
  int exponent_bits = 0;
  int fraction_bits = 0;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  uint64_t infinity() const { return low_bits(exponent_bits) << fraction_bits; }
  uint64_t nan() const { return sign() - 1; }
};

Format format_of(Type type) {
  switch (type) {
    case Type::E4M3: return {4, 3};
    case Type::E5M2: return {5, 2};
    case Type::F16: return {5, 10};
    case Type::BF16: return {8, 7};
    case Type::TF32: return {8, 10};
    case Type::F64: return {11, kDoubleFraction};
    default: return {8, 23};
  }
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleFraction);
}

double widen(Type type, uint64_t bits) {
  const Format format = format_of(type);
  const uint64_t fraction = bits & low_bits(format.fraction_bits);
  const int exponent = static_cast<int>(bits >> format.fraction_bits & low_bits(format.exponent_bits));
  const uint64_t significand = exponent == 0 ? fraction : fraction | uint64_t{1} << format.fraction_bits;
  double magnitude =
      static_cast<double>(significand) * power_of_two(std::max(exponent, 1) - format.bias() - format.fraction_bits);
  if (!is_finite(type, bits)) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & format.sign()) != 0 ? -magnitude : magnitude;
}

bool rounds_away(Rounding rounding, bool is_negative, uint64_t kept, uint64_t rest, uint64_t half) {
  switch (rounding) {
    case Rounding::NearestEven: return rest > half || (rest == half && kept % 2 == 1);
    case Rounding::NearestAway: return rest >= half;
    case Rounding::Down: return rest != 0 && is_negative;
    case Rounding::Up: return rest != 0 && !is_negative;
    default: return false;
  }
}

uint64_t narrow(Type type, double value, Rounding rounding, bool saturates) {
  const Format format = format_of(type);
  if (std::isnan(value)) return format.nan();
  const bool is_negative = std::signbit(value);
  const uint64_t sign = is_negative ? format.sign() : 0;
  const uint64_t past_largest = type == Type::E4M3 ? format.nan() : format.infinity();
  if (std::isinf(value)) return sign | (saturates ? past_largest - 1 : past_largest);

  const auto bits = std::bit_cast<uint64_t>(std::abs(value));
  const int exponent = static_cast<int>(bits >> kDoubleFraction) - kDoubleBias + format.bias();
  const uint64_t hidden_bit = bits >> kDoubleFraction == 0 ? 0 : uint64_t{1} << kDoubleFraction;
  const uint64_t significand = (bits & low_bits(kDoubleFraction)) | hidden_bit;
  const int dropped = std::min(kDoubleFraction - format.fraction_bits + std::max(1 - exponent, 0), 63);
  uint64_t kept = significand >> dropped;
  kept += rounds_away(rounding, is_negative, kept, significand & low_bits(dropped), uint64_t{1} << (dropped - 1));
  // The hidden bit adds one to the exponent, and so does a carry out of the fraction.
  const uint64_t magnitude = (static_cast<uint64_t>(std::max(exponent, 1) - 1) << format.fraction_bits) + kept;
  if (magnitude < past_largest) return sign | magnitude;
  const bool stays_finite = saturates || !rounds_away(rounding, is_negative, 0, 2, 1);
  return sign | (stays_finite ? past_largest - 1 : past_largest);
}

}  // namespace

double to_real(Type type, uint64_t bits) {
  switch (type) {
    case Type::F64: return std::bit_cast<double>(bits);
    case Type::F32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Type::TF32: return std::bit_cast<float>(static_cast<uint32_t>(bits >> kTf32Padding << kTf32Padding));
    case Type::BF16: return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
    case Type::U64: return static_cast<double>(bits);
    default: return is_float(type) ? widen(type, bits) : static_cast<double>(to_integer(type, bits));
  }
}

uint64_t from_real(Type type, double value, Rounding rounding, bool saturates) {
  if (type == Type::F64) return std::bit_cast<uint64_t>(value);
  if (type == Type::F32 && rounding == Rounding::NearestEven && !saturates)
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  return narrow(type, value, rounding, saturates) << (type == Type::TF32 ? kTf32Padding : 0);
}

bool is_finite(Type type, uint64_t bits) {
  if (!is_float(type)) return true;
  const Format format = format_of(type == Type::TF32 ? Type::F32 : type);
  const uint64_t marks = type == Type::E4M3 ? format.nan() : format.infinity();
  return (bits & marks) != marks;
}

std::string_view name_of(Type type) {
  constexpr std::string_view kNames[] = {"bool", "u8",     "u16",    "u32", "u64",  "i8",   "i16", "i32",
                                         "i64",  "f8e4m3", "f8e5m2", "f16", "bf16", "tf32", "f32", "f64"};
  return kNames[static_cast<int>(type)];
}

std::string format_value(Type type, uint64_t bits) {
  if (type == Type::Bool) return bits % 2 == 1 ? "true" : "false";
  if (type == Type::U64) return std::to_string(bits);
  if (!is_float(type)) return std::to_string(to_integer(type, bits));
  const double value = to_real(type, bits);
  if (std::isnan(value)) return "nan";
  return type == Type::F64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
}

}  // namespace wg::emulator
