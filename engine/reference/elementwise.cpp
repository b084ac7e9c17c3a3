// What each ScalarOp means.
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "engine/reference/numbers.h"

namespace wg {
namespace {

double truth(bool holds) { return holds ? 1 : 0; }

double compute(ScalarOp op, double a, double b, double c) {
  using enum ScalarOp;
  switch (op) {
    case Neg: return -a;
    case Abs: return std::abs(a);
    case Sign: return std::isnan(a) ? a : truth(a > 0) - truth(a < 0);
    case Relu: return max_or_nan(a, 0.0);
    case Floor: return std::floor(a);
    case Ceil: return std::ceil(a);
    case Round: return std::nearbyint(a);
    case Sqrt: return std::sqrt(a);
    case Reciprocal: return 1 / a;
    case Exp: return std::exp(a);
    case Expm1: return std::expm1(a);
    case Log: return std::log(a);
    case Log1p: return std::log1p(a);
    case Sin: return std::sin(a);
    case Cos: return std::cos(a);
    case Atan: return std::atan(a);
    case Tanh: return std::tanh(a);
    case Erf: return std::erf(a);
    case Sigmoid: return 1 / (1 + std::exp(-a));
    case Softplus: return max_or_nan(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
    case Gelu: return 0.5 * a * (1 + std::erf(a / std::numbers::sqrt2));
    case GeluTanh: return 0.5 * a * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (a + 0.044715 * a * a * a)));
    case IsNan: return truth(std::isnan(a));
    case IsInf: return truth(std::isinf(a));
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return a / b;
    case Pow: return std::pow(a, b);
    case Min: return min_or_nan(a, b);
    case Max: return max_or_nan(a, b);
    case Mod: {
      const double rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Fmod: return std::fmod(a, b);
    case Equal: return truth(a == b);
    case Less: return truth(a < b);
    case LessEqual: return truth(a <= b);
    case Where: return a != 0 ? b : c;
    case Dequantize: return (a - c) * b;
    default: throw std::logic_error("not an operation on floats");
  }
}

template <typename Integer>
bool is_negative(Integer number) {
  if constexpr (std::is_signed_v<Integer>) return number < 0;
  return false;
}

template <typename Integer>
uint64_t power(Integer base, Integer exponent) {
  auto factor = static_cast<uint64_t>(base);
  // A negative power truncates to zero, except of 1 and -1.
  if (is_negative(exponent) && factor != 1 && factor != ~uint64_t{0}) return 0;
  uint64_t product = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits /= 2, factor *= factor) {
    if (bits % 2 == 1) product *= factor;
  }
  return product;
}

template <typename Integer>
uint64_t compute(ScalarOp op, Integer a, Integer b, Integer c) {
  using enum ScalarOp;
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  // The lowest integer over -1 overflows, which traps.
  const bool by_minus_one = is_negative(b) && y == ~uint64_t{0};
  switch (op) {
    case Neg: return -x;
    case Abs: return is_negative(a) ? -x : x;
    case Sign: return is_negative(a) ? ~uint64_t{0} : std::min<uint64_t>(x, 1);
    case Relu: return is_negative(a) ? 0 : x;
    case Not: return x ^ 1U;
    case Add: return x + y;
    case Sub: return x - y;
    case Mul: return x * y;
    case Div:
      if (by_minus_one) return -x;
      return b == 0 ? 0 : a / b;
    case Pow: return power(a, b);
    case Min: return std::min(a, b);
    case Max: return std::max(a, b);
    case Mod:
    case Fmod: {
      const Integer rest = b == 0 || by_minus_one ? 0 : a % b;
      return op == Mod && rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
    }
    case Equal: return a == b ? 1 : 0;
    case Less: return a < b ? 1 : 0;
    case LessEqual: return a <= b ? 1 : 0;
    case And: return x & y;
    case Or: return x | y;
    case Xor: return x ^ y;
    case Where: return a != 0 ? b : c;
    default: throw std::logic_error("not an operation on integers");
  }
}

}  // namespace

Tensor evaluate_elementwise(const Value& value, const std::vector<Tensor>& operands) {
  const ScalarOp op = value.as<Elementwise>()->op;
  if (op == ScalarOp::Cast) return convert(convert(operands[0], value.dtype), reference_dtype(value.dtype));
  const size_t arity = operands.size();
  return with_number_type(operands[arity == 3 ? 1 : 0].dtype, [&]<typename Number>(Number zero) {
    std::vector<Number> a = numbers_of<Number>(operands[0]);
    const std::vector<Number> b = arity > 1 ? numbers_of<Number>(operands[1]) : std::vector<Number>();
    const std::vector<Number> c = arity > 2 ? numbers_of<Number>(operands[2]) : std::vector<Number>();
    for (size_t i = 0; i < a.size(); ++i) {
      a[i] = static_cast<Number>(compute(op, a[i], arity > 1 ? b[i] : zero, arity > 2 ? c[i] : zero));
    }
    return result_of(value, std::move(a));
  });
}

}  // namespace wg
