#include "engine/kernels/scalar.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "engine/base/error.h"

namespace wg {
namespace {

std::string integer_literal(DType dtype, int64_t value) {
  if (dtype == DType::U64) return fmt::format("{}ul", static_cast<uint64_t>(value));
  if (dtype == DType::U32) return fmt::format("{}u", value);
  const char* suffix = dtype == DType::I64 ? "l" : "";
  // The lowest integer has no positive twin to negate.
  if (value == INT64_MIN || value == INT32_MIN) return fmt::format("({0}{1} - 1{1})", value + 1, suffix);
  return value < 0 ? fmt::format("({}{})", value, suffix) : fmt::format("{}{}", value, suffix);
}

// An f64 is written as its bits, since GLSL compilers differ in how closely they read decimals.
std::string real_literal(DType dtype, double value) {
  return dtype == DType::F64 ? fmt::format("f64_from_bits({:#x}ul)", std::bit_cast<uint64_t>(value))
                             : float_literal(value);
}

int64_t highest_integer(DType dtype) {
  if (dtype == DType::Bool) return 1;
  return static_cast<int64_t>(UINT64_MAX >> (64 - bits_of(dtype) + (is_signed_integer(dtype) ? 1 : 0)));
}

// {0} to {2} are the operands and {3} their type. {4} is the suffix of the library's functions for that type.
struct Spelling {
  std::string_view real;
  std::string_view integer;
};

Spelling spelling_of(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case Neg: return {"-{0}", "{3}(0) - {0}"};
    case Abs: return {"abs({0})", "{0} < {3}(0) ? {3}(0) - {0} : {0}"};
    case Sign: return {"signum{4}({0})", "{3}({0} > {3}(0)) - {3}({0} < {3}(0))"};
    case Relu: return {"relu{4}({0})", "{0} < {3}(0) ? {3}(0) : {0}"};
    case Floor: return {"floor({0})"};
    case Ceil: return {"ceil({0})"};
    case Round: return {"round_even{4}({0})"};
    case Sqrt: return {"root{4}({0})"};
    case Reciprocal: return {"divide{4}({3}(1), {0})"};
    case Exp: return {"exponential{4}({0})"};
    case Expm1: return {"exp_minus_one{4}({0})"};
    case Log: return {"logarithm{4}({0})"};
    case Log1p: return {"log_one_plus{4}({0})"};
    case Sin: return {"sine{4}({0})"};
    case Cos: return {"cosine{4}({0})"};
    case Atan: return {"arc_tangent{4}({0})"};
    case Tanh: return {"hyperbolic_tangent{4}({0})"};
    case Erf: return {"error_function{4}({0})"};
    case Sigmoid: return {"sigmoid{4}({0})"};
    case Softplus: return {"softplus{4}({0})"};
    case Gelu: return {"gelu{4}({0})"};
    case GeluTanh: return {"gelu_tanh{4}({0})"};
    case IsNan: return {"int(is_nan{4}({0}))"};
    case IsInf: return {"int(is_inf{4}({0}))"};
    case Not: return {{}, "{0} ^ 1"};
    case Add: return {"{0} + {1}", "{0} + {1}"};
    case Sub: return {"{0} - {1}", "{0} - {1}"};
    case Mul: return {"{0} * {1}", "{0} * {1}"};
    case Div: return {"divide{4}({0}, {1})", "divide_{3}({0}, {1})"};
    case Pow: return {"power{4}({0}, {1})", "power_{3}({0}, {1})"};
    case Min: return {"minimum{4}({0}, {1})", "{0} < {1} ? {0} : {1}"};
    case Max: return {"maximum{4}({0}, {1})", "{0} > {1} ? {0} : {1}"};
    case Mod: return {"float_modulo{4}({0}, {1})", "modulo_{3}({0}, {1})"};
    case Fmod: return {"float_remainder{4}({0}, {1})", "remainder_{3}({0}, {1})"};
    case Equal: return {"int(!unordered{4}({0}, {1}) && {0} == {1})", "int({0} == {1})"};
    case Less: return {"int(!unordered{4}({0}, {1}) && {0} < {1})", "int({0} < {1})"};
    case LessEqual: return {"int(!unordered{4}({0}, {1}) && {0} <= {1})", "int({0} <= {1})"};
    case And: return {{}, "{0} & {1}"};
    case Or: return {{}, "{0} | {1}"};
    case Xor: return {{}, "{0} ^ {1}"};
    case Where: return {{}, "{0} != 0 ? {1} : {2}"};
    case Dequantize: return {"({0} - {2}) * {1}", "float({0} - {2}) * {1}"};
    case Cast:
    case Bitcast: break;
  }
  return {};
}

std::string cast(DType from, DType to, const std::string& value) {
  const std::string_view type = computed_type(to);
  if (to == DType::Bool) {
    return is_float(from) ? fmt::format("int(is_nan{1}({0}) || {0} != 0.0f)", value, function_suffix(from))
                          : fmt::format("int({} != {}(0))", value, computed_type(from));
  }
  // lavapipe takes a widened negative number for a positive one where it is compared, unless it is built from halves.
  if (computed_type(from) == "int" && type == "int64_t")
    return fmt::format("int64_t(uint64_t(uint({0} >> 31)) << 32 | uint64_t(uint({0})))", value);
  const std::string converted = type == computed_type(from) ? value : fmt::format("{}({})", type, value);
  if (is_float(to)) return bits_of(to) >= 32 ? converted : decode(to, encode(to, converted));
  return wrap(to, is_float(from)
                      ? fmt::format("is_nan{}({}) ? {}(0) : {}", function_suffix(from), value, type, converted)
                      : converted);
}

std::string bitcast(DType from, DType to, const std::string& value) {
  if (from == to) return value;
  std::string bits = value;
  if (from == DType::F64) bits = fmt::format("f64_bits({})", value);
  if (from == DType::F32) bits = fmt::format("floatBitsToUint({})", value);
  if (bits_of(from) < 32) bits = fmt::format("({} & {}u)", encode(from, value), (1 << bits_of(from)) - 1);
  if (to == DType::F64) return fmt::format("f64_from_bits(uint64_t({}))", bits);
  if (to == DType::F32) return fmt::format("uintBitsToFloat(uint({}))", bits);
  return bits_of(to) < 32 ? decode(to, bits) : fmt::format("{}({})", computed_type(to), bits);
}

}  // namespace

std::string_view computed_type(DType dtype) {
  switch (dtype) {
    case DType::F64: return "double";
    case DType::I64: return "int64_t";
    case DType::U64: return "uint64_t";
    case DType::U32: return "uint";
    default: return is_float(dtype) ? "float" : "int";
  }
}

std::string_view function_suffix(DType dtype) { return dtype == DType::F64 ? "_f64" : ""; }

std::string_view entry_type(DType dtype) {
  if (bits_of(dtype) >= 32) return computed_type(dtype);
  return bits_of(dtype) == 16 ? "uint16_t" : "uint8_t";
}

std::string float_literal(double value) {
  const auto single = static_cast<float>(value);
  if (std::isnan(single)) return "not_a_number()";
  std::string text = std::isinf(single) ? "infinity()" : fmt::format("{}", std::abs(single));
  if (std::isfinite(single)) text += text.find_first_of(".e") == std::string::npos ? ".0f" : "f";
  return std::signbit(single) ? "(-" + text + ")" : text;
}

std::string literal(const Tensor& scalar) {
  return is_float(scalar.dtype) ? real_literal(scalar.dtype, scalar.real(0))
                                : integer_literal(scalar.dtype, scalar.integer(0));
}

std::string lowest_literal(DType dtype) {
  if (is_float(dtype)) return real_literal(dtype, -HUGE_VAL);
  return integer_literal(dtype, is_signed_integer(dtype) ? -highest_integer(dtype) - 1 : 0);
}

std::string highest_literal(DType dtype) {
  return is_float(dtype) ? real_literal(dtype, HUGE_VAL) : integer_literal(dtype, highest_integer(dtype));
}

std::string decode(DType dtype, const std::string& bits) {
  if (is_float(dtype)) return fmt::format("{}_value({})", name_of(dtype), bits);
  const std::string value = fmt::format("int({})", bits);
  return is_signed_integer(dtype) ? wrap(dtype, value) : value;
}

std::string encode(DType dtype, const std::string& value) {
  return is_float(dtype) ? fmt::format("{}_bits({})", name_of(dtype), value) : fmt::format("uint({})", value);
}

std::string wrap(DType dtype, const std::string& value) {
  if (is_float(dtype) || bits_of(dtype) >= 32 || dtype == DType::Bool) return value;
  if (is_signed_integer(dtype)) return fmt::format("((({0}) << {1}) >> {1})", value, 32 - bits_of(dtype));
  return fmt::format("(({}) & {})", value, highest_integer(dtype));
}

std::string apply(ScalarOp op, DType operand_dtype, DType result_dtype, const std::vector<std::string>& operands) {
  if (op == ScalarOp::Cast) return cast(operand_dtype, result_dtype, operands[0]);
  if (op == ScalarOp::Bitcast) return bitcast(operand_dtype, result_dtype, operands[0]);
  if (op == ScalarOp::Dequantize && result_dtype == DType::F64)
    return fmt::format("(double({}) - double({})) * {}", operands[0], operands[2], operands[1]);
  if (op == ScalarOp::Mul && result_dtype == DType::F64)
    return fmt::format("multiply_f64({}, {})", operands[0], operands[1]);
  if (op == ScalarOp::Pow && operands[1] == "2.0f") return operands[0] + " * " + operands[0];
  for (size_t side = 0; op == ScalarOp::Mul && side < 2; ++side) {
    if (operands[side] == "0.0f" || operands[side] == "(-0.0f)")
      return fmt::format("times_zero({}, {})", operands[1 - side], operands[side]);
  }
  const std::string_view spelling = is_float(operand_dtype) ? spelling_of(op).real : spelling_of(op).integer;
  if (spelling.empty()) throw bad_input("{} is not defined for {}", name_of(op), name_of(operand_dtype));
  const auto operand = [&](size_t i) { return i < operands.size() ? operands[i] : ""; };
  return wrap(result_dtype, fmt::format(fmt::runtime(spelling), operand(0), operand(1), operand(2),
                                        computed_type(operand_dtype), function_suffix(operand_dtype)));
}

}  // namespace wg
