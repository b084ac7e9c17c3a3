// Operators that work on each element alone.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/onnx/expr.h"

namespace wg {
namespace {

using enum ScalarOp;

auto unary(ScalarOp op) {
  return [op](Lowering& node) { return node.apply(op, {node[0]}); };
}

auto binary(ScalarOp op) {
  return [op](Lowering& node) { return node.apply(op, {node[0], node[1]}); };
}

auto swapped(ScalarOp op) {
  return [op](Lowering& node) { return node.apply(op, {node[1], node[0]}); };
}

auto variadic(ScalarOp op) {
  return [op](Lowering& node) {
    ValueId result = node[0];
    for (int64_t i = 1; i < node.operand_count(); ++i) result = node.apply(op, {result, node[i]});
    return result;
  };
}

ValueId lower_mean(Lowering& node) {
  return node.apply_number(Div, variadic(Add)(node), static_cast<double>(node.operand_count()));
}

// The exponent, if it is one number that is known now.
std::optional<double> constant_exponent(const Lowering& node) {
  const Constant* constant = node.constant_at(node[1]);
  if (constant == nullptr || constant->tensor.count() != 1) return std::nullopt;
  return constant->tensor.real(0);
}

ValueId power_of_integers(Lowering& node) {
  const DType dtype = node.dtype(node[0]);
  const auto exact_power = [&] {
    if (node.dtype(node[1]) == dtype) return node.apply(Pow, {node[0], node[1]});
    return node.cast(node.apply(Pow, {node.cast(node[0], DType::I64), node.cast(node[1], DType::I64)}), dtype);
  };
  const std::optional<double> known = constant_exponent(node);
  if (!is_float(node.dtype(node[1])) || (known && std::abs(*known) < 0x1p62 && *known == std::floor(*known)))
    return exact_power();
  const ValueId exponent = node.cast(node[1], DType::F64);
  const ValueId real_power = node.truncated(node.apply(Pow, {node.cast(node[0], DType::F64), exponent}), dtype);
  if (known) return real_power;
  const ValueId is_whole = node.apply(Equal, {exponent, node.apply(Floor, {exponent})});
  return node.apply(Where, {is_whole, exact_power(), real_power});
}

ValueId lower_pow(Lowering& node) {
  const DType dtype = node.dtype(node[0]);
  const DType exponent = node.dtype(node[1]);
  if (!is_float(dtype)) return power_of_integers(node);
  if (exponent == DType::F64) return node.cast(node.apply(Pow, {node.cast(node[0], exponent), node[1]}), dtype);
  const ValueId power = node.apply_unrounded(Pow, node[0], node[1]);
  const std::optional<double> known = constant_exponent(node);
  if (is_float(exponent) || bits_of(exponent) <= 16 || (known && std::abs(*known) <= 0x1p24)) return power;
  // A large integer loses its last bit as a float, and that bit decides the sign.
  const ValueId is_odd = node.cast(node.apply_number(Fmod, node[1], 2), DType::Bool);
  const ValueId flips = node.apply(And, {is_odd, node.apply_number(Less, node[0], 0)});
  return node.apply(Where, {flips, node.apply(Neg, {node.apply(Abs, {power})}), power});
}

ValueId lower_mod(Lowering& node) { return binary(node.flag("fmod") ? Fmod : Mod)(node); }

ValueId lower_gelu(Lowering& node) {
  return unary(node.choice("approximate", {"none", "tanh"}) == "tanh" ? GeluTanh : Gelu)(node);
}

// Older opsets allow integers.
ValueId lower_erf(Lowering& node) {
  const DType dtype = node.dtype(node[0]);
  return node.cast(node.apply(Erf, {is_float(dtype) ? node[0] : node.cast(node[0], DType::F32)}), dtype);
}

ValueId lower_tan(Lowering& node) { return node.apply(Div, {unary(Sin)(node), unary(Cos)(node)}); }

// A function that is spelled out, in at least f32.
auto composed(Expr (*function)(Expr)) {
  return [function](Lowering& node) -> ValueId { return function(wide_operand(node, 0)).cast(node.dtype(node[0])); };
}

Expr arc_sine(Expr x) { return (x / (((1.0 - x) * (x + 1.0))(Sqrt) + 1.0))(Atan)*2.0; }
Expr arc_cosine(Expr x) { return ((1.0 - x) / (x + 1.0))(Sqrt)(Atan)*2.0; }

// Half the argument keeps the steps finite wherever the result is.
Expr half_sinh(Expr x) { return ((x * 0.5)(Expm1) - (x * -0.5)(Expm1)) * 0.5; }
Expr hyperbolic_sine(Expr x) {
  const Expr half = half_sinh(x);
  return half * ((x * 0.5)(Exp) + (x * -0.5)(Exp));
}
Expr hyperbolic_cosine(Expr x) {
  const Expr half = half_sinh(x);
  return half * half * 2.0 + 1.0;
}

Expr area_sine(Expr x) {
  constexpr double kLarge = 0x1p28;
  const Expr size = x(Abs);
  const Expr small = lesser(size, kLarge);
  const Expr square = small * small;
  const Expr near = (small + square / ((square + 1.0)(Sqrt) + 1.0))(Log1p);
  return where(size < kLarge, near, greater(size, kLarge)(Log) + std::numbers::ln2) * x(Sign);
}
Expr area_cosine(Expr x) {
  const Expr half = (x - 1.0) * 0.5;
  const Expr root = half(Sqrt);
  return (root + half / ((half + 1.0)(Sqrt) + 1.0))(Log1p)*2.0;
}
Expr area_tangent(Expr x) { return (x(Log1p) - (-x)(Log1p)) * 0.5; }

ValueId lower_is_inf(Lowering& node) {
  ValueId result = node.apply(IsInf, {node[0]});
  const auto zero = [&] { return node.scalar(node.dtype(node[0]), 0); };
  if (!node.flag("detect_negative", true)) result = node.apply(And, {result, node.apply(Less, {zero(), node[0]})});
  if (!node.flag("detect_positive", true)) result = node.apply(And, {result, node.apply(Less, {node[0], zero()})});
  return result;
}

// A missing bound is the type's largest finite number, so an infinity does not pass.
ValueId lower_clip(Lowering& node) {
  const DType dtype = node.dtype(node[0]);
  const auto bounded = [&](ValueId id, ScalarOp op, int64_t index, const std::string& name, double fallback) {
    if (node.has(index)) return node.apply(op, {id, node[index]});
    if (!is_float(dtype)) return node.has(name) ? node.apply_number(op, id, node.attribute<double>(name)) : id;
    const double bound = node.real(name, fallback);
    const double largest = std::isinf(bound) ? HUGE_VAL : largest_of(dtype);
    return node.apply_number(op, id, std::clamp(bound, -largest, largest));
  };
  return bounded(bounded(node[0], Max, 1, "min", -largest_of(dtype)), Min, 2, "max", largest_of(dtype));
}

ValueId lower_binarizer(Lowering& node) {
  const Expr x(node, node.as_real(node[0]));
  return (node.real("threshold", 0) < x).cast(node.dtype(node[0]));
}

}  // namespace

std::vector<Operator> elementwise_operators() {
  return {
      {"Abs", 1, unary(Abs)},
      {"Acos", 7, composed(arc_cosine)},
      {"Acosh", 9, composed(area_cosine)},
      {"Add", 7, binary(Add)},
      {"And", 7, binary(And)},
      {"Asin", 7, composed(arc_sine)},
      {"Asinh", 9, composed(area_sine)},
      {"Atan", 7, unary(Atan)},
      {"Atanh", 9, composed(area_tangent)},
      {"ai.onnx.ml.Binarizer", 1, lower_binarizer},
      {"Ceil", 1, unary(Ceil)},
      {"Clip", 1, lower_clip},
      {"Cos", 7, unary(Cos)},
      {"Cosh", 9, composed(hyperbolic_cosine)},
      {"Div", 7, binary(Div)},
      {"Equal", 7, binary(Equal)},
      {"Erf", 9, lower_erf},
      {"Exp", 1, unary(Exp)},
      {"Expm1", 29, unary(Expm1)},
      {"Floor", 1, unary(Floor)},
      {"Gelu", 20, lower_gelu},
      {"Greater", 7, swapped(Less)},
      {"GreaterOrEqual", 12, swapped(LessEqual)},
      {"Identity", 1, [](Lowering& node) { return node.tensor_or_sequence(0); }},
      {"IsInf", 10, lower_is_inf},
      {"IsNaN", 9, unary(IsNan)},
      {"Less", 7, binary(Less)},
      {"LessOrEqual", 12, binary(LessEqual)},
      {"Log", 1, unary(Log)},
      {"Log1p", 29, unary(Log1p)},
      {"Max", 1, variadic(Max)},
      {"Mean", 1, lower_mean},
      {"Min", 1, variadic(Min)},
      {"Mod", 10, lower_mod},
      {"Mul", 7, binary(Mul)},
      {"Neg", 1, unary(Neg)},
      {"Not", 1, unary(Not)},
      {"Or", 7, binary(Or)},
      {"Pow", 7, lower_pow},
      {"Reciprocal", 1, unary(Reciprocal)},
      {"Relu", 1, unary(Relu)},
      {"Round", 11, unary(Round)},
      {"Sigmoid", 1, unary(Sigmoid)},
      {"Sign", 9, unary(Sign)},
      {"Sin", 7, unary(Sin)},
      {"Sinh", 9, composed(hyperbolic_sine)},
      {"Softplus", 1, unary(Softplus)},
      {"Sqrt", 1, unary(Sqrt)},
      {"Sub", 7, binary(Sub)},
      {"Sum", 1, variadic(Add)},
      {"Tan", 7, lower_tan},
      {"Tanh", 1, unary(Tanh)},
      {"Where", 9,
       [](Lowering& node) {
         return node.apply(Where, {node[0], node[1], node[2]});
       }},
      {"Xor", 7, binary(Xor)},
  };
}

}  // namespace wg
