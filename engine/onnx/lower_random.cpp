// Random operators. Their numbers are drawn on loading, so every run of a capture sees the same ones.
#include <cmath>
#include <random>

#include "engine/onnx/expr.h"

namespace wg {
namespace {

template <typename Draw>
Expr drawn(Lowering& node, DType dtype, Shape shape, Draw draw) {
  require_table_size(element_count(shape));
  std::vector<double> numbers(element_count(shape));
  for (double& number : numbers) number = draw();
  return {node, node.constant(tensor_from_reals(dtype, std::move(shape), numbers))};
}

DType result_dtype(const Lowering& node, DType fallback) {
  return dtype_from_onnx(node.integer("dtype", onnx_code_of(fallback)));
}

// The generator and the distributions are ONNX Runtime's on Linux, so a node with a seed gives its first numbers.
template <typename Real>
Expr random_tensor(Lowering& node, bool is_normal, DType dtype, const Shape& shape) {
  const auto number = [&](const char* name, double fallback) { return static_cast<Real>(node.real(name, fallback)); };
  std::minstd_rand0 generator(node.random_seed());
  if (is_normal) {
    std::normal_distribution<Real> normal;
    return drawn(node, dtype, shape, [&, scale = number("scale", 1), mean = number("mean", 0)] {
      return normal(generator) * scale + mean;
    });
  }
  std::uniform_real_distribution<Real> uniform;
  return drawn(node, dtype, shape, [&, low = number("low", 0), high = number("high", 1)] {
    return uniform(generator) * (high - low) + low;
  });
}

auto random_operator(bool is_normal, bool is_like) {
  return [=](Lowering& node) {
    const DType dtype = result_dtype(node, is_like ? node.dtype(node[0]) : DType::F32);
    const Shape shape = is_like ? node.shape(node[0]) : node.attribute<Shape>("shape");
    return (dtype == DType::F64 ? random_tensor<double> : random_tensor<float>)(node, is_normal, dtype, shape);
  };
}

// From 0 up to 1, as NumPy's RandomState draws them, by which ONNX's own cases are made.
Expr unit_numbers(Lowering& node, DType dtype, const Shape& shape) {
  std::mt19937 generator(node.random_seed());
  const double highest = dtype == DType::F64 ? 1 : 1 - 0x1p-24;
  return drawn(node, dtype, shape, [&] {
    const auto high = static_cast<double>(generator() >> 5);
    return std::min((high * 0x1p26 + static_cast<double>(generator() >> 6)) * 0x1p-53, highest);
  });
}

ValueId lower_bernoulli(Lowering& node) {
  const Expr chances = wide_operand(node, 0);
  return (unit_numbers(node, node.dtype(chances), chances.shape()) < chances)
      .cast(result_dtype(node, node.dtype(node[0])));
}

// The class with the highest sum of its log-probability and Gumbel noise.
ValueId lower_multinomial(Lowering& node) {
  const Shape shape = node.shape_of_rank(node[0], 2);
  const Expr logits = wide_operand(node, 0).unsqueeze(1);
  const Expr unit = unit_numbers(node, node.dtype(logits), {shape[0], node.integer("sample_size", 1), shape[1]});
  const Expr noise = (-greater(unit, 0x1p-60)(ScalarOp::Log))(ScalarOp::Log);
  return node.cast(node.reduce(Reduce::Kind::ArgMax, logits - noise, {2}, false), result_dtype(node, DType::I32));
}

ValueId lower_dropout(Lowering& node) {
  const DType mask_dtype = node.opset() < 10 ? node.dtype(node[0]) : DType::Bool;
  if (!node.has(2) || node.known_integer(2) == 0) {
    if (node.wants(1)) node.set_output(1, node.broadcast(node.scalar(mask_dtype, 1), node.shape(node[0])));
    return node[0];
  }
  const Expr x = wide_operand(node, 0);
  const Expr ratio = node.has(1) ? x.with(node[1]).cast(node.dtype(x)) : x.number(0.5);
  const Expr kept = ratio <= unit_numbers(node, node.dtype(x), x.shape());
  if (node.wants(1)) node.set_output(1, kept);
  return zero_unless(kept, x / (1.0 - ratio)).cast(node.dtype(node[0]));
}

}  // namespace

std::vector<Operator> random_operators() {
  return {
      {"Bernoulli", 15, lower_bernoulli},
      {"Dropout", 7, lower_dropout},
      {"Multinomial", 7, lower_multinomial},
      {"RandomNormal", 1, random_operator(true, false)},
      {"RandomNormalLike", 1, random_operator(true, true)},
      {"RandomUniform", 1, random_operator(false, false)},
      {"RandomUniformLike", 1, random_operator(false, true)},
  };
}

}  // namespace wg
