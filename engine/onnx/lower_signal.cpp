// Fourier transforms as matmuls, and the windows and filters that go with them.
#include <bit>
#include <cmath>
#include <numbers>

#include "engine/onnx/expr.h"

namespace wg {
namespace {

// A longer transform is made from two shorter ones, where its length has factors.
constexpr int64_t kLongestDirectTransform = 1024;

struct ComplexExpr {
  Expr real;
  std::optional<Expr> imaginary;

  template <typename Change>
  ComplexExpr map(Change change) const {
    const Expr first = real.with(change(real));
    return {first, imaginary ? std::optional(real.with(change(*imaginary))) : std::nullopt};
  }
};

// exp(sign * 2 pi i * row * column / length). The first and the middle bin of a real signal are real, but models divide
// the parts of a bin for its phase, and choose pi or -pi by the sign of the imaginary one. So these get an imaginary
// part below any rounding, with the sign that ONNX Runtime's rounding gives. Its first bin is exact for a power of two.
ComplexExpr roots_of_unity(Expr like, int64_t rows, int64_t columns, int64_t length, double sign) {
  constexpr double kTrace = 0x1p-54;
  require_table_size(element_count(Shape{rows, columns}));
  std::vector<double> reals;
  std::vector<double> imaginaries;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t bin = i % columns;
    const auto step = static_cast<double>(i / columns * bin % length);
    const double angle = sign * 2 * std::numbers::pi * step / static_cast<double>(length);
    reals.push_back(std::cos(angle));
    imaginaries.push_back(2 * bin == length ? -sign * kTrace : std::sin(angle));
    if (bin == 0 && !std::has_single_bit(static_cast<uint64_t>(length))) imaginaries.back() = sign * kTrace;
  }
  const auto table = [&](const std::vector<double>& numbers) {
    return like.with(like.node->constant(tensor_from_reals(like.node->dtype(like), {rows, columns}, numbers)));
  };
  return {table(reals), table(imaginaries)};
}

// The right side has an imaginary part.
template <typename Multiply>
ComplexExpr complex_product(const ComplexExpr& a, const ComplexExpr& b, Multiply multiply) {
  const Expr real = multiply(a.real, b.real);
  const Expr imaginary = multiply(a.real, *b.imaginary);
  if (!a.imaginary) return {real, imaginary};
  return {real - multiply(*a.imaginary, *b.imaginary), imaginary + multiply(*a.imaginary, b.real)};
}

// The first bins of the transform along the last axis, by Cooley and Tukey's split.
ComplexExpr fourier(const ComplexExpr& x, int64_t bins, double sign) {
  Lowering& node = *x.real.node;
  const Shape shape = x.real.shape();
  const int64_t length = shape.back();
  const int64_t last = std::ssize(shape) - 1;
  auto first = static_cast<int64_t>(std::sqrt(length));
  while (length % first != 0) --first;
  if (length <= kLongestDirectTransform || first == 1) {
    return complex_product(x, roots_of_unity(x.real, length, bins, length, sign),
                           [&](Expr a, Expr b) { return a.with(node.matmul(a, b)); });
  }
  const int64_t second = length / first;
  const int64_t count = element_count(shape) / length;
  const auto turned = [&](ValueId id) { return node.transpose(id, {0, 2, 1}); };
  ComplexExpr parts = fourier(x.map([&](Expr id) { return turned(id.reshape({count, first, second})); }), first, sign);
  parts =
      complex_product(parts, roots_of_unity(x.real, second, first, length, sign), [](Expr a, Expr b) { return a * b; });
  return fourier(parts.map(turned), second, sign).map([&](ValueId id) {
    return node.slice(node.reshape(turned(id), shape), last, 0, bins);
  });
}

// From a last axis of one or two numbers.
ComplexExpr read_complex(Lowering& node) {
  const Expr x = wide_operand(node, 0);
  const int64_t last = node.rank(x) - 1;
  if (last < 1 || (x.shape().back() != 1 && x.shape().back() != 2))
    throw bad_input("its signal of {} does not end in an axis of 1 or 2", format_shape(x.shape()));
  const Expr real = x.with(node.select(x, last, 0));
  return {real, x.shape().back() == 2 ? std::optional(x.with(node.select(x, last, 1))) : std::nullopt};
}

ValueId write_complex(Lowering& node, const ComplexExpr& x) {
  std::vector<ValueId> parts{x.real};
  if (x.imaginary) parts.push_back(*x.imaginary);
  return node.cast(node.stack(parts, node.rank(x.real)), node.dtype(node[0]));
}

int64_t positive_length(int64_t length) {
  if (length < 1) throw bad_input("it has a length of {}", length);
  require_table_size(length);
  return length;
}

ValueId lower_dft(Lowering& node) {
  ComplexExpr x = read_complex(node);
  const int64_t last = node.rank(x.real) - 1;
  const int64_t named = node.opset() < 20 ? node.integer("axis", 1) : (node.has(2) ? node.known_integer(2) : -2);
  const int64_t axis = resolve_axis(resolve_axis(named, last + 2), last + 1);
  const bool inverts = node.flag("inverse");
  const bool is_half = node.flag("onesided");
  const int64_t given = x.real.shape()[axis];
  const int64_t length =
      positive_length(node.has(1) ? node.known_integer(1) : (inverts && is_half ? 2 * (given - 1) : given));
  const int64_t half = length / 2 + 1;
  x = x.map([&](ValueId id) {
    return node.resized(node.move_axis(id, axis, last), last, inverts && is_half ? half : length);
  });
  if (inverts && is_half) {
    const auto mirror = [&](Expr part) { return part.with(node.slice(part, last, length - half, length - half, -1)); };
    x.real.id = node.concat({x.real, mirror(x.real)}, last);
    if (x.imaginary) x.imaginary->id = node.concat({*x.imaginary, -mirror(*x.imaginary)}, last);
  }
  x = fourier(x, is_half && !inverts ? half : length, inverts ? 1 : -1);
  if (inverts && is_half) x.imaginary.reset();
  return write_complex(node,
                       x.map([&](Expr part) { return node.move_axis(inverts ? part / length : part, last, axis); }));
}

ValueId lower_stft(Lowering& node) {
  ComplexExpr x = node.rank(node[0]) == 2 ? ComplexExpr{wide_operand(node, 0)} : read_complex(node);
  const Shape shape = node.shape_of_rank(x.real, 2);
  const int64_t step = positive_length(node.known_integer(1));
  const int64_t length = positive_length(node.has(3) ? node.known_integer(3)
                                                     : (node.has(2) ? node.shape_of_rank(node[2], 1)[0] : shape[1]));
  if (length > shape[1]) throw bad_input("a frame of {} does not fit a signal of {}", length, shape[1]);
  const Shape frames{shape[0], (shape[1] - length) / step + 1, length};
  x = x.map([&](Expr part) {
    const Expr framed = part.with(node.add(View{0, {shape[1], step, 1}}, {part}, node.dtype(part), frames));
    return node.has(2) ? framed * wide_operand(node, 2) : framed;
  });
  return write_complex(node, fourier(x, node.flag("onesided", true) ? length / 2 + 1 : length, -1));
}

ValueId table_result(Lowering& node, Shape shape, const std::vector<double>& numbers) {
  const DType dtype = dtype_from_onnx(node.integer("output_datatype", onnx_code_of(DType::F32)));
  return node.constant(tensor_from_reals(dtype, std::move(shape), numbers));
}

auto cosine_window(double mean, double first, double second) {
  return [=](Lowering& node) {
    const int64_t length = positive_length(node.known_integer(0));
    const auto period = static_cast<double>(node.flag("periodic", true) ? length : std::max<int64_t>(length - 1, 1));
    std::vector<double> numbers(length);
    for (int64_t i = 0; i < length; ++i) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
      numbers[i] = mean - first * std::cos(angle) + second * std::cos(2 * angle);
    }
    return table_result(node, {length}, numbers);
  };
}

ValueId lower_hamming_window(Lowering& node) {
  if (node.opset() < 29) return cosine_window(25.0 / 46, 21.0 / 46, 0)(node);
  return cosine_window(node.real("alpha", 0.54F), node.real("beta", 0.46F), 0)(node);
}

ValueId lower_mel_weight_matrix(Lowering& node) {
  const int64_t filters = positive_length(node.known_integer(0));
  const int64_t length = positive_length(node.known_integer(1));
  const int64_t bins = length / 2 + 1;
  const auto rate = static_cast<double>(positive_length(node.known_integer(2)));
  const auto mel = [&](int64_t index) {
    return std::log1p(node.known_tensor(node.reshape(node[index], {}), "a filter").real(0) / 700);
  };
  const double lowest = mel(3);
  const double step = (mel(4) - lowest) / static_cast<double>(filters + 2);
  const auto edge = [&](int64_t index) {
    return std::floor(static_cast<double>(length + 1) * 700 * std::expm1(lowest + step * static_cast<double>(index)) /
                      rate);
  };
  require_table_size(bins * filters);
  std::vector<double> weights(bins * filters);
  for (int64_t filter = 0; filter < filters; ++filter) {
    const double left = edge(filter);
    const double centre = edge(filter + 1);
    const double right = edge(filter + 2);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const auto at = static_cast<double>(bin);
      if (at == centre || (at > left && at < right))
        weights[bin * filters + filter] =
            at == centre ? 1 : (at < centre ? (at - left) / (centre - left) : (right - at) / (right - centre));
    }
  }
  return table_result(node, {bins, filters}, weights);
}

}  // namespace

std::vector<Operator> signal_operators() {
  return {
      {"BlackmanWindow", 17, cosine_window(0.42, 0.5, 0.08)},
      {"DFT", 17, lower_dft, "As matmuls; the length's prime factors are below 8,192"},
      {"HammingWindow", 17, lower_hamming_window},
      {"HannWindow", 17, cosine_window(0.5, 0.5, 0)},
      {"MelWeightMatrix", 17, lower_mel_weight_matrix},
      {"STFT", 17, lower_stft, "As DFT"},
  };
}

}  // namespace wg
