// Operators that work on each element alone.
#include "engine/onnx/lowering.h"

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

ValueId lower_pow(Lowering& node) {
  const DType result = node.dtype(node[0]);
  const DType dtype = !is_float(result) && is_float(node.dtype(node[1])) ? DType::F32 : result;
  return node.cast(node.apply(Pow, {node.cast(node[0], dtype), node.cast(node[1], dtype)}), result);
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

ValueId lower_is_inf(Lowering& node) {
  ValueId result = node.apply(IsInf, {node[0]});
  const auto zero = [&] { return node.scalar(node.dtype(node[0]), 0); };
  if (!node.flag("detect_negative", true)) result = node.apply(And, {result, node.apply(Less, {zero(), node[0]})});
  if (!node.flag("detect_positive", true)) result = node.apply(And, {result, node.apply(Less, {node[0], zero()})});
  return result;
}

ValueId lower_clip(Lowering& node) {
  ValueId result = node[0];
  if (node.has("min")) result = node.apply_number(Max, result, node.attribute<double>("min"));
  if (node.has("max")) result = node.apply_number(Min, result, node.attribute<double>("max"));
  if (node.has(1)) result = node.apply(Max, {result, node[1]});
  if (node.has(2)) result = node.apply(Min, {result, node[2]});
  return result;
}

ValueId cast_to(Lowering& node, DType dtype) {
  if (is_float(dtype) && bits_of(dtype) == 8 && !node.flag("saturate", true)) {
    throw bad_input("a cast to {} without saturation is not supported", name_of(dtype));
  }
  return node.cast(node[0], node.computed(dtype));
}

ValueId lower_cast(Lowering& node) { return cast_to(node, dtype_from_onnx(node.attribute<int64_t>("to"))); }

}  // namespace

std::vector<Operator> elementwise_operators() {
  return {
      {"Abs", 1, unary(Abs)},
      {"Add", 7, binary(Add)},
      {"And", 7, binary(And)},
      {"Cast", 6, lower_cast, "No strings; casts to 8-bit floats must saturate"},
      {"CastLike", 15, [](Lowering& node) { return cast_to(node, node.dtype(node[1])); }},
      {"Ceil", 1, unary(Ceil)},
      {"Clip", 1, lower_clip},
      {"Cos", 7, unary(Cos)},
      {"Div", 7, binary(Div)},
      {"Equal", 7, binary(Equal)},
      {"Erf", 9, lower_erf},
      {"Exp", 1, unary(Exp)},
      {"Floor", 1, unary(Floor)},
      {"Gelu", 20, lower_gelu},
      {"Greater", 7, swapped(Less)},
      {"GreaterOrEqual", 12, swapped(LessEqual)},
      {"Identity", 1, [](Lowering& node) { return node[0]; }},
      {"IsInf", 10, lower_is_inf},
      {"IsNaN", 9, unary(IsNan)},
      {"Less", 7, binary(Less)},
      {"LessOrEqual", 12, binary(LessEqual)},
      {"Log", 1, unary(Log)},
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
