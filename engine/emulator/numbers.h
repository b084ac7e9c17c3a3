// The types of a register's contents, and the conversions between their bits and numbers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace wg::emulator {

// A register holds 64 bits. An instruction reads only the low bits that its type has, and clears the rest of its
// result. Bool is 0 or 1, and takes a byte in memory. TF32 is an F32 whose last 13 bits are zero.
enum class Type : uint8_t { Bool, U8, U16, U32, U64, I8, I16, I32, I64, E4M3, E5M2, F16, BF16, TF32, F32, F64 };

enum class Rounding : uint8_t { NearestEven, Zero, Down, Up, NearestAway };

constexpr bool is_float(Type type) { return type >= Type::E4M3; }
constexpr bool is_signed(Type type) { return type >= Type::I8 && type <= Type::I64; }

constexpr int bytes_of(Type type) {
  constexpr int kBytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 4, 8};
  return kBytes[static_cast<int>(type)];
}
constexpr int bits_of(Type type) { return type == Type::Bool ? 1 : 8 * bytes_of(type); }
constexpr uint64_t low_bits(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

constexpr Type integer_type(int bytes, bool has_sign = false) {
  const int step = bytes >= 8 ? 3 : bytes / 2;
  return static_cast<Type>(static_cast<int>(has_sign ? Type::I8 : Type::U8) + step);
}

// The integer in the low bits, with its sign if the type has one.
constexpr int64_t to_integer(Type type, uint64_t bits) {
  const int unused = 64 - bits_of(type);
  return is_signed(type) ? static_cast<int64_t>(bits << unused) >> unused
                         : static_cast<int64_t>(bits << unused >> unused);
}

// Of any type.
double to_real(Type type, uint64_t bits);
// To a float type. An overflow gives an infinity (a NaN in E4M3), or with `saturates` the largest finite value.
uint64_t from_real(Type type, double value, Rounding rounding = Rounding::NearestEven, bool saturates = false);
// False for a NaN or an infinity, and true for every integer.
bool is_finite(Type type, uint64_t bits);

std::string_view name_of(Type type);  // "f32"
std::string format_value(Type type, uint64_t bits);

}  // namespace wg::emulator
