// Types, literals and scalar operations as text that GLSL and CUDA both accept.
#pragma once

#include "engine/graph/primitives.h"

namespace wg {

// The type that a value is computed in: float for every float but f64, and int for bool and the narrow integers.
std::string_view computed_type(DType dtype);
// What the names of the library's functions on floats end in for that type.
std::string_view function_suffix(DType dtype);
// The type of a buffer's entries. Narrow types are held as their bits, and four-bit ones two to an entry.
std::string_view entry_type(DType dtype);

std::string float_literal(double value);
std::string literal(const Tensor& scalar);
// The ends of the type's range, which for floats are the infinities.
std::string lowest_literal(DType dtype);
std::string highest_literal(DType dtype);

// Between a value and the bits of a type narrower than 32, as a uint.
std::string decode(DType dtype, const std::string& bits);
std::string encode(DType dtype, const std::string& value);
// Brings an int back into a narrow integer type's range.
std::string wrap(DType dtype, const std::string& value);

// Operands must be names or literals, since some are used twice.
std::string apply(ScalarOp op, DType operand_dtype, DType result_dtype, const std::vector<std::string>& operands);

}  // namespace wg
