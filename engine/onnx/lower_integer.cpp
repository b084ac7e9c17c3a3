// Operators that compute on quantised integers.
#include "engine/onnx/dynamic_codes.h"

namespace wg {

DynamicCodes quantise_dynamically(Expr x, const Shape& axes) {
  using enum ScalarOp;
  const Expr lowest = lesser(x.with(x.node->reduce(Reduce::Kind::Min, x, axes, true)), 0.0);
  const Expr span = greater(x.with(x.node->reduce(Reduce::Kind::Max, x, axes, true)), 0.0) - lowest;
  const Expr exact = where(equal(span, 0.0), span.number(1), span / 255.0);
  const Expr scale = x.with(x.node->rounded(exact));
  const Expr zero_point = clamped(-lowest / scale, 0.0, 255.0)(Round);
  return {clamped((x / scale)(Round) + zero_point, 0.0, 255.0), scale, zero_point};
}

namespace {

ValueId lower_dynamic_quantize(Lowering& node) {
  const DynamicCodes parts = quantise_dynamically(wide_operand(node, 0), range(0, node.rank(node[0])));
  if (node.wants(1)) node.set_output(1, parts.scale.reshape({}));
  if (node.wants(2)) node.set_output(2, parts.zero_point.reshape({}).cast(DType::U8));
  return parts.codes.cast(DType::U8);
}

// A scale or a zero point that is a vector runs along the axis, counted from the end.
Expr per_axis(Lowering& node, ValueId id, int64_t axis) {
  if (element_count(node.shape(id)) == 1) return {node, node.reshape(id, {})};
  return {node, node.rank(id) == 1 ? node.along(id, 0, -axis) : id};
}

// The codes less their zero point, in the type that their products are summed in.
ValueId centred_codes(Lowering& node, ValueId codes, ValueId zero_point, int64_t axis) {
  const DType dtype = is_float(node.dtype(codes)) ? DType::F32 : DType::I32;
  const Expr wide(node, node.cast(codes, dtype));
  if (zero_point == Lowering::kAbsent) return wide;
  return wide - wide.with(node.broadcast(per_axis(node, zero_point, axis).cast(dtype), wide.shape()));
}

Expr integer_matmul(Lowering& node, ValueId left, ValueId right, ValueId left_zero, ValueId right_zero) {
  const ValueId rows = centred_codes(node, left, left_zero, -2);
  return {node, node.matmul(rows, centred_codes(node, right, right_zero, -1))};
}

Expr integer_conv(Lowering& node, ValueId image, ValueId weights, ValueId image_zero, ValueId weights_zero,
                  ValueId bias) {
  const ValueId pixels = centred_codes(node, image, image_zero, -1);
  const ValueId filters = centred_codes(node, weights, weights_zero, -node.rank(weights));
  return {node, node.expand("Conv", {pixels, filters, bias}, node.attributes())};
}

Expr scale_at(Lowering& node, int64_t index, int64_t axis) {
  return per_axis(node, node[index], axis).cast(DType::F32);
}

// `factor` takes the sums to real numbers. The result's scale is the operand at `index`, and its zero point the next.
ValueId requantised(Lowering& node, Expr sums, Expr factor, int64_t index) {
  const Expr codes = sums.cast(DType::F32) * (factor / scale_at(node, index, -2));
  return node.expand("QuantizeLinear", {codes, codes.number(1), per_axis(node, node[index + 1], -1)});
}

ValueId lower_qlinear_matmul(Lowering& node) {
  const Expr sums = integer_matmul(node, node[0], node[3], node[2], node[5]);
  const Expr left_scale = scale_at(node, 1, -2);
  return requantised(node, sums, left_scale * scale_at(node, 4, -1), 6);
}

ValueId lower_qlinear_conv(Lowering& node) {
  const Expr sums = integer_conv(node, node[0], node[3], node[2], node[5], node.optional(8));
  const Expr image_scale = scale_at(node, 1, -1);
  return requantised(node, sums, image_scale * scale_at(node, 4, 1 - node.rank(sums)), 6);
}

ValueId lower_qgemm(Lowering& node) {
  const auto turned = [&](int64_t index, const char* flag) {
    return node.flag(flag) ? node.transpose(node[index], {1, 0}) : node[index];
  };
  const ValueId left = turned(0, "transA");
  Expr sums = integer_matmul(node, left, turned(3, "transB"), node[2], node[5]);
  if (node.has(6)) sums = sums + sums.with(node[6]);
  const Expr left_scale = scale_at(node, 1, -2) * node.real("alpha", 1);
  const Expr factor = left_scale * scale_at(node, 4, -1);
  return node.has(7) ? requantised(node, sums, factor, 7) : sums.cast(DType::F32) * factor;
}

// In the type of the scale at `index`.
ValueId scaled_sums(Lowering& node, Expr sums, Expr left_scale, int64_t index, int64_t bias) {
  Expr result = sums.cast(DType::F32);
  result = result * (left_scale * scale_at(node, index, -1));
  if (node.has(bias)) result = result + wide_operand(node, bias);
  return result.cast(node.dtype(node[index]));
}

ValueId lower_matmul_integer_to_float(Lowering& node) {
  const Expr sums = integer_matmul(node, node[0], node[1], node.optional(4), node.optional(5));
  return scaled_sums(node, sums, scale_at(node, 2, -2), 3, 6);
}

ValueId lower_dynamic_quantize_matmul(Lowering& node) {
  const std::vector<ValueId> parts = node.expand_to(3, "DynamicQuantizeLinear", {node[0]}, {});
  return scaled_sums(node, integer_matmul(node, parts[0], node[1], parts[2], node.optional(3)), {node, parts[1]}, 2, 4);
}

ValueId decoded_at(Lowering& node, int64_t index) {
  return node.expand("DequantizeLinear", {node[index], node[index + 1], node.optional(index + 2)});
}

ValueId encoded_at(Lowering& node, ValueId id, int64_t index, DType dtype) {
  return node.expand("QuantizeLinear",
                     {id, node[index], node.has(index + 1) ? node[index + 1] : node.scalar(dtype, 0)});
}

// Each operand comes with its scale and zero point, and the result's follow.
auto between_codes(const char* op, int64_t arity) {
  return [=](Lowering& node) {
    std::vector<ValueId> operands;
    for (int64_t i = 0; i < arity; ++i) operands.push_back(decoded_at(node, 3 * i));
    const bool moves = node.flag("channels_last");
    if (moves) operands[0] = node.move_axis(operands[0], -1, 1);
    const ValueId result = node.expand(op, operands, node.attributes());
    return encoded_at(node, moves ? node.move_axis(result, 1, -1) : result, 3 * arity, node.dtype(node[0]));
  };
}

ValueId lower_qlinear_concat(Lowering& node) {
  std::vector<ValueId> parts;
  for (int64_t index = 2; index < node.operand_count(); index += 3) parts.push_back(decoded_at(node, index));
  return encoded_at(node, node.expand("Concat", parts, node.attributes()), 0, node.dtype(node[1]));
}

}  // namespace

std::vector<Operator> integer_operators() {
  return {
      {"ConvInteger", 10,
       [](Lowering& node) {
         return integer_conv(node, node[0], node[1], node.optional(2), node.optional(3), Lowering::kAbsent);
       }},
      {"DynamicQuantizeLinear", 11, lower_dynamic_quantize},
      {"MatMulInteger", 10,
       [](Lowering& node) { return integer_matmul(node, node[0], node[1], node.optional(2), node.optional(3)); }},
      {"QLinearConv", 10, lower_qlinear_conv},
      {"QLinearMatMul", 10, lower_qlinear_matmul},
      {"com.microsoft.DynamicQuantizeMatMul", 1, lower_dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", 1, lower_matmul_integer_to_float},
      {"com.microsoft.QGemm", 1, lower_qgemm},
      {"com.microsoft.QLinearAdd", 1, between_codes("Add", 2)},
      {"com.microsoft.QLinearAveragePool", 1, between_codes("AveragePool", 1)},
      {"com.microsoft.QLinearConcat", 1, lower_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", 1, between_codes("GlobalAveragePool", 1)},
      {"com.microsoft.QLinearLeakyRelu", 1, between_codes("LeakyRelu", 1)},
      {"com.microsoft.QLinearMul", 1, between_codes("Mul", 2)},
      {"com.microsoft.QLinearSigmoid", 1, between_codes("Sigmoid", 1)},
      {"com.microsoft.QLinearSoftmax", 1, between_codes("Softmax", 1)},
  };
}

}  // namespace wg
