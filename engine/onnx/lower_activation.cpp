// Activations that are a few elementwise steps each.
#include "engine/onnx/expr.h"

namespace wg {
namespace {

using enum ScalarOp;

// A NaN counts as not negative, and so stays.
ValueId where_negative(Lowering& node, ValueId replacement) {
  return node.apply(Where, {node.apply_number(Less, node[0], 0), replacement, node[0]});
}

ValueId exponential_unit(Lowering& node, ValueId exponent, double alpha) {
  return where_negative(node, node.apply_number(Mul, node.apply_number(Sub, node.apply(Exp, {exponent}), 1), alpha));
}

ValueId lower_elu(Lowering& node) { return exponential_unit(node, node[0], node.real("alpha", 1)); }

ValueId lower_celu(Lowering& node) {
  const double alpha = node.real("alpha", 1);
  return exponential_unit(node, node.apply_number(Div, node[0], alpha), alpha);
}

ValueId lower_selu(Lowering& node) {
  const ValueId unit = exponential_unit(node, node[0], node.real("alpha", 1.67326319F));
  return node.apply_number(Mul, unit, node.real("gamma", 1.05070102F));
}

ValueId lower_leaky_relu(Lowering& node) {
  return where_negative(node, node.apply_number(Mul, node[0], node.real("alpha", 0.01F)));
}

ValueId lower_prelu(Lowering& node) {
  return where_negative(node, node.apply(Mul, {node[0], node.broadcast(node[1], node.shape(node[0]))}));
}

ValueId ramp(Lowering& node, double alpha, double beta) {
  const ValueId line = node.apply_number(Add, node.apply_number(Mul, node[0], alpha), beta);
  return node.apply_number(Min, node.apply(Relu, {line}), 1);
}

ValueId lower_hard_sigmoid(Lowering& node) { return ramp(node, node.real("alpha", 0.2F), node.real("beta", 0.5)); }

ValueId gated(Lowering& node, ValueId gate) { return node.apply(Mul, {node[0], gate}); }

ValueId lower_hard_swish(Lowering& node) { return gated(node, ramp(node, 1.0 / 6, 0.5)); }

ValueId lower_mish(Lowering& node) { return gated(node, node.apply(Tanh, {node.apply(Softplus, {node[0]})})); }

auto swish(double default_alpha) {
  return [default_alpha](Lowering& node) {
    return gated(node, node.apply(Sigmoid, {node.apply_number(Mul, node[0], node.real("alpha", default_alpha))}));
  };
}

ValueId lower_softsign(Lowering& node) {
  return node.apply(Div, {node[0], node.apply_number(Add, node.apply(Abs, {node[0]}), 1)});
}

ValueId lower_thresholded_relu(Lowering& node) {
  const ValueId threshold = node.scalar(node.wide_dtype(node[0]), node.real("alpha", 1));
  const ValueId above = node.apply(Less, {threshold, node.widened(node[0])});
  return node.apply(Where, {above, node[0], node.scalar(node.dtype(node[0]), 0)});
}

auto biased(ScalarOp op) {
  return [op](Lowering& node) { return node.apply(op, {node.has(1) ? node.apply(Add, {node[0], node[1]}) : node[0]}); };
}

ValueId lower_shrink(Lowering& node) {
  const Expr x(node, node.as_real(node[0]));
  const double bound = node.real("lambd", 0.5);
  const double bias = node.real("bias", 0);
  return where(x < -bound, x + bias, zero_unless(bound < x, x - bias)).cast(node.dtype(node[0]));
}

auto gated_unit(const char* activation) {
  return [activation](Lowering& node) {
    const ValueId gate = node.expand(activation, {node[0]}, node.attributes());
    return node.apply(Mul, {gate, node.broadcast(node[1], node.shape(gate))});
  };
}

ValueId lower_bias_split_gelu(Lowering& node) {
  const ValueId sum = node.apply(Add, {node[0], node[1]});
  const int64_t half = node.shape_of_rank(sum, 3)[2] / 2;
  const std::vector<ValueId> halves = node.split(sum, 2, {half, half});
  return node.apply(Mul, {halves[0], node.apply(Gelu, {halves[1]})});
}

}  // namespace

std::vector<Operator> activation_operators() {
  return {
      {"Celu", 12, lower_celu},
      {"Elu", 1, lower_elu},
      {"GeGLU", 29, gated_unit("Gelu")},
      {"HardSigmoid", 1, lower_hard_sigmoid},
      {"HardSwish", 14, lower_hard_swish},
      {"LeakyRelu", 1, lower_leaky_relu},
      {"Mish", 18, lower_mish},
      {"PRelu", 7, lower_prelu},
      {"Selu", 6, lower_selu},
      {"Shrink", 9, lower_shrink},
      {"Softsign", 1, lower_softsign},
      {"SwiGLU", 28, gated_unit("Swish")},
      {"Swish", 24, swish(1)},
      {"ThresholdedRelu", 10, lower_thresholded_relu},
      {"com.microsoft.BiasGelu", 1, biased(Gelu)},
      {"com.microsoft.BiasSplitGelu", 1, lower_bias_split_gelu},
      {"com.microsoft.FastGelu", 1, biased(GeluTanh)},
      {"com.microsoft.Gelu", 1, biased(Gelu)},
      {"com.microsoft.QuickGelu", 1, swish(1.702F)},
  };
}

}  // namespace wg
