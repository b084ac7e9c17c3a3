// Element types, and the reading and writing of one element of each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace wg {

// Four-bit elements are packed two to a byte, the first in the low half, as ONNX packs them.
enum class DType { F64, F32, F16, BF16, F8E4M3, F8E5M2, F4E2M1, I64, I32, I16, I8, I4, U64, U32, U16, U8, U4, Bool };

// "f32", "bf16", "f8e4m3", "i64", "u4", "bool": the names in captures and on the command line.
std::string_view name_of(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

int bits_of(DType dtype);
inline int64_t size_in_bytes(DType dtype, int64_t count) { return (count * bits_of(dtype) + 7) / 8; }
inline bool is_float(DType dtype) { return dtype <= DType::F4E2M1; }
inline bool is_signed_integer(DType dtype) { return dtype >= DType::I64 && dtype <= DType::I4; }

// The largest finite value of a float type.
double largest_of(DType dtype);

// Any type can be read either way. A u64 past 2^63 keeps its bits in an int64_t.
double load_real(DType dtype, const std::byte* data, int64_t index);
int64_t load_integer(DType dtype, const std::byte* data, int64_t index);

// Floats round to nearest even; the 8- and 4-bit floats saturate, and the others overflow to infinity.
// A real is truncated into an integer type, NaN giving 0; integers wrap.
void store_real(DType dtype, std::byte* data, int64_t index, double value);
void store_integer(DType dtype, std::byte* data, int64_t index, int64_t value);

// The value after being stored in the type and read again.
double round_to(DType dtype, double value);
int64_t wrap_to(DType dtype, int64_t value);

}  // namespace wg
