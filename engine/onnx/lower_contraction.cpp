// Matmuls, and the operators with a sliding window: convolutions and pools.
#include <algorithm>
#include <cmath>

#include "engine/onnx/expr.h"

namespace wg {
namespace {

using enum ScalarOp;

ValueId lower_gemm(Lowering& node) {
  if (node.rank(node[1]) != 2) throw bad_input("its second operand must be a matrix");
  Shape order = range(0, node.rank(node[0]));
  if (node.flag("transA") && order.size() >= 2) std::reverse(order.end() - 2, order.end());
  const ValueId left = node.transpose(node[0], order);
  const ValueId right = node.flag("transB") ? node.transpose(node[1], {1, 0}) : node[1];
  const double alpha = node.real("alpha", 1);
  const double beta = node.has(2) ? node.real("beta", 1) : 0;
  const DType dtype = node.dtype(node[0]);
  if (node.has(2) && node.dtype(node[2]) != dtype) throw bad_input("the types of its operands must be equal");
  const bool needs_fractions = !is_float(dtype) && (alpha != std::floor(alpha) || beta != std::floor(beta));

  ValueId result = node.matmul(left, right);
  if (needs_fractions) result = node.as_real(result);
  if (alpha != 1) result = node.apply_number(Mul, result, alpha);
  if (beta != 0) {
    ValueId bias = needs_fractions ? node.as_real(node[2]) : node[2];
    if (beta != 1) bias = node.apply_number(Mul, node.widened(bias), beta);
    result = node.apply_unrounded(Add, result, node.broadcast(bias, node.shape(result)));
  }
  return needs_fractions ? node.truncated(result, dtype) : result;
}

// How a window moves along one spatial axis.
struct Slide {
  int64_t length;  // of the operand
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t pad_begin;
  int64_t pad_end;
  int64_t result_length = 0;

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  int64_t reach() const { return (result_length - 1) * stride + extent(); }
  void share_padding(int64_t total, bool more_at_end) {
    total = std::max<int64_t>(total, 0);
    pad_begin = more_at_end ? total / 2 : total - total / 2;
    pad_end = total - pad_begin;
  }
};

// The upper bound keeps products of sizes from overflowing.
Shape sizes_attribute(const Lowering& node, const std::string& name, Shape fallback, int64_t lowest) {
  constexpr int64_t kHighest = int64_t{1} << 24;
  const size_t count = fallback.size();
  auto sizes = node.attribute<Shape>(name, std::move(fallback));
  if (sizes.size() != count || std::ranges::min(sizes) < lowest || std::ranges::max(sizes) > kHighest) {
    throw bad_input("the attribute '{}' needs {} values from {} to {}", name, count, lowest, kHighest);
  }
  return sizes;
}

Shape space_of(const Shape& shape) {
  if (shape.size() < 3) throw bad_input("its operand of {} has no spatial axis", format_shape(shape));
  return {shape.begin() + 2, shape.end()};
}

std::string auto_pad_of(const Lowering& node) {
  return node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

std::vector<Slide> read_slides(const Lowering& node, const Shape& kernel) {
  const Shape space = space_of(node.shape(node[0]));
  const size_t rank = space.size();
  if (kernel.size() != rank || sizes_attribute(node, "kernel_shape", kernel, 1) != kernel) {
    throw bad_input("a kernel of {} does not fit its operands and attributes", format_shape(kernel));
  }
  const Shape strides = sizes_attribute(node, "strides", Shape(rank, 1), 1);
  const Shape dilations = sizes_attribute(node, "dilations", Shape(rank, 1), 1);
  Shape pads(2 * rank, 0);
  if (auto_pad_of(node) == "NOTSET") pads = sizes_attribute(node, "pads", pads, 0);
  std::vector<Slide> slides(rank);
  for (size_t i = 0; i < rank; ++i)
    slides[i] = {space[i], kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]};
  return slides;
}

std::vector<Slide> forward_slides(const Lowering& node, const Shape& kernel) {
  const std::string auto_pad = auto_pad_of(node);
  std::vector<Slide> slides = read_slides(node, kernel);
  for (Slide& slide : slides) {
    if (auto_pad.starts_with("SAME")) {
      slide.result_length = divide_up(slide.length, slide.stride);
      slide.share_padding(slide.reach() - slide.length, auto_pad == "SAME_UPPER");
      continue;
    }
    const bool rounds_up = auto_pad == "NOTSET" && node.flag("ceil_mode");
    const int64_t padded = slide.length + slide.pad_begin + slide.pad_end;
    const int64_t room = padded - slide.extent() + (rounds_up ? slide.stride - 1 : 0);
    if (room < 0) throw bad_input("a window of {} does not fit a padded axis of {}", slide.extent(), padded);
    slide.result_length = room / slide.stride + 1;
    // No window starts in the padding at the end.
    if (rounds_up && (slide.result_length - 1) * slide.stride >= slide.length + slide.pad_begin) --slide.result_length;
  }
  return slides;
}

std::vector<Slide> transposed_slides(const Lowering& node, const Shape& kernel) {
  const std::string auto_pad = auto_pad_of(node);
  std::vector<Slide> slides = read_slides(node, kernel);
  const Shape extra = sizes_attribute(node, "output_padding", Shape(slides.size(), 0), 0);
  const Shape asked = sizes_attribute(node, "output_shape", Shape(slides.size(), 0), 0);
  for (size_t i = 0; i < slides.size(); ++i) {
    Slide& slide = slides[i];
    const int64_t whole = element_count(Shape{slide.length, slide.stride}) - slide.stride + slide.extent() + extra[i];
    if (node.has("output_shape") || auto_pad.starts_with("SAME")) {
      slide.result_length = node.has("output_shape") ? asked[i] : slide.length * slide.stride;
      slide.share_padding(whole - slide.result_length, auto_pad == "SAME_UPPER");
    } else {
      slide.result_length = whole - slide.pad_begin - slide.pad_end;
    }
  }
  return slides;
}

auto convolution(bool transposed) {
  return [transposed](Lowering& node) {
    const Shape weights = node.shape(node[1]);
    const auto slides = (transposed ? transposed_slides : forward_slides)(node, space_of(weights));
    Conv conv{.groups = node.integer("group", 1), .transposed = transposed};
    Shape shape{node.shape(node[0])[0], transposed ? element_count(Shape{weights[1], conv.groups}) : weights[0]};
    for (const Slide& slide : slides) {
      conv.strides.push_back(slide.stride);
      conv.dilations.push_back(slide.dilation);
      conv.pads_begin.push_back(slide.pad_begin);
      shape.push_back(slide.result_length);
    }
    const ValueId result = node.add(std::move(conv), {node[0], node[1]}, node.dtype(node[0]), shape);
    if (!node.has(2)) return result;
    return node.apply(Add, {result, node.broadcast(node.along(node[2], 1, std::ssize(shape)), shape)});
  };
}

// [N, C, space...] as [N, C, result..., kernel...].
ValueId windows_of(Lowering& node, ValueId id, const std::vector<Slide>& slides, double fill) {
  const int64_t rank = std::ssize(slides);
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t after = std::max<int64_t>(slides[i].reach() - slides[i].pad_begin - slides[i].length, 0);
    if (slides[i].pad_begin + after == 0) continue;
    id = node.pad(id, 2 + i, slides[i].pad_begin, after, node.scalar(node.dtype(id), fill));
  }
  Shape shape = node.shape(id);
  View view{0, strides_of(shape)};
  for (int64_t i = 0; i < rank; ++i) {
    shape[2 + i] = slides[i].result_length;
    shape.push_back(slides[i].kernel);
    view.strides.push_back(view.strides[2 + i] * slides[i].dilation);
    view.strides[2 + i] *= slides[i].stride;
  }
  return node.add(std::move(view), {id}, node.dtype(id), std::move(shape));
}

ValueId reduce_windows(Lowering& node, Reduce::Kind kind, ValueId windows) {
  const int64_t rank = node.rank(windows);
  return node.reduce(kind, windows, range(rank / 2 + 1, rank), false);
}

// The flat position in the operand of each window's maximum.
ValueId positions_of_maxima(Lowering& node, ValueId windows, const std::vector<Slide>& slides) {
  const Shape from = node.shape(node[0]);
  const int64_t rank = std::ssize(from);
  Shape order = range(0, rank);
  if (node.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  Shape stored = from;
  for (int64_t axis = 0; axis < rank; ++axis) stored[axis] = from[order[axis]];
  const ValueId positions = node.transpose(node.reshape(node.integers(range(0, element_count(from))), stored), order);

  const ValueId best = reduce_windows(node, Reduce::Kind::ArgMax, windows);
  const Rows rows = rows_of(node.shape(windows), rank, node.rank(windows));
  const auto nowhere = static_cast<double>(element_count(from));
  const ValueId choices = node.reshape(windows_of(node, positions, slides, nowhere), {rows.outer, rows.length});
  const ValueId chosen =
      node.add(Gather{1}, {choices, node.reshape(best, {rows.outer, 1})}, DType::I64, {rows.outer, 1});
  // Padding is chosen only where every element ties with it, and then the first of those is meant.
  const ValueId is_real = node.apply(ScalarOp::Less, {chosen, node.scalar(DType::I64, nowhere)});
  const ValueId first = node.reduce(Reduce::Kind::Min, choices, {1}, true);
  return node.reshape(node.apply(ScalarOp::Where, {is_real, chosen, first}), node.shape(best));
}

ValueId lower_max_pool(Lowering& node) {
  const auto slides = forward_slides(node, node.attribute<Shape>("kernel_shape"));
  const DType dtype = node.dtype(node[0]);
  const double lowest_integer = is_signed_integer(dtype) ? -std::ldexp(1, bits_of(dtype) - 1) : 0;
  const ValueId windows = windows_of(node, node[0], slides, is_float(dtype) ? -HUGE_VAL : lowest_integer);
  if (node.wants(1)) node.set_output(1, positions_of_maxima(node, windows, slides));
  return reduce_windows(node, Reduce::Kind::Max, windows);
}

// How many elements each window averages: a scalar where they all agree.
Tensor window_counts(const std::vector<Slide>& slides, bool counts_padding, DType dtype) {
  Shape shape;
  std::vector<double> counts{1};
  for (const Slide& slide : slides) {
    require_table_size(slide.result_length);
    const int64_t first = counts_padding ? 0 : slide.pad_begin;
    const int64_t end = slide.pad_begin + slide.length + (counts_padding ? slide.pad_end : 0);
    Shape along(slide.result_length);
    for (int64_t i = 0; i < slide.result_length; ++i) {
      const auto taps_before = [&](int64_t place) {
        return std::clamp<int64_t>(divide_up(place - i * slide.stride, slide.dilation), 0, slide.kernel);
      };
      along[i] = taps_before(end) - taps_before(first);
    }
    if (!along.empty() && std::ranges::count(along, along[0]) == std::ssize(along)) along = {along[0]};
    shape.push_back(std::ssize(along));
    require_table_size(element_count(shape));
    std::vector<double> finer;
    for (const double count : counts) {
      for (const int64_t factor : along) finer.push_back(count * static_cast<double>(factor));
    }
    counts = std::move(finer);
  }
  return tensor_from_reals(dtype, counts.size() == 1 ? Shape() : shape, counts);
}

ValueId lower_average_pool(Lowering& node) {
  const auto slides = forward_slides(node, node.attribute<Shape>("kernel_shape"));
  const ValueId sums = reduce_windows(node, Reduce::Kind::Sum, windows_of(node, node.widened(node[0]), slides, 0));
  const ValueId counts = node.constant(window_counts(slides, node.flag("count_include_pad"), node.dtype(sums)));
  return node.cast(node.apply(Div, {sums, counts}), node.dtype(node[0]));
}

auto lp_pool(bool is_global) {
  return [is_global](Lowering& node) {
    const auto order = static_cast<double>(node.integer("p", 2));
    const Shape kernel = is_global ? space_of(node.shape(node[0])) : node.attribute<Shape>("kernel_shape");
    const Expr powers = combine(Pow, wide_operand(node, 0)(Abs), order);
    const ValueId sums =
        reduce_windows(node, Reduce::Kind::Sum, windows_of(node, powers, forward_slides(node, kernel), 0));
    return node.cast(node.apply_number(Pow, sums, 1 / order), node.dtype(node[0]));
  };
}

ValueId lower_grouped_matmul(Lowering& node) {
  const Shape rows = node.shape_of_rank(node[0], 2);
  const Shape picks = node.shape_of_rank(node[2], 2);
  ValueId weights = node.take(node[1], node[2], 0);
  if (node.flag("transB")) weights = node.transpose(weights, {0, 1, 3, 2});
  const int64_t columns = node.shape_of_rank(weights, 4)[3];
  const ValueId products = node.reshape(node.matmul(node.reshape(node[0], {rows[0], 1, 1, rows[1]}), weights),
                                        {picks[0], picks[1], columns});
  return node.has(3) ? node.apply(Add, {products, node.take(node[3], node[2], 0)}) : products;
}

// Gaussian elimination with partial pivoting. Each step leaves a matrix one smaller.
ValueId lower_det(Lowering& node) {
  constexpr int64_t kLargestOrder = 1024;
  Shape shape = node.shape(node[0]);
  const int64_t order = shape.empty() ? 0 : shape.back();
  if (shape.size() < 2 || shape[shape.size() - 2] != order || order > kLargestOrder)
    throw bad_input("{} holds no square matrices of up to {} rows", format_shape(shape), kLargestOrder);
  shape.resize(shape.size() - 2);
  const int64_t count = element_count(shape);
  Expr matrix = wide_operand(node, 0).reshape({count, order, order});
  const auto part = [&](ValueId id, int64_t axis, int64_t start, int64_t length) {
    return Expr(node, node.slice(id, axis, start, length));
  };
  Expr product = matrix.with(node.broadcast(matrix.number(1), {count, 1, 1}));
  for (int64_t size = order; size > 0; --size) {
    const Expr best = matrix.with(node.reduce(Reduce::Kind::ArgMax, part(matrix, 2, 0, 1)(Abs), {1}, true));
    const Shape row_shape{count, 1, size};
    const ValueId row = node.add(Gather{1}, {matrix, node.broadcast(best, row_shape)}, node.dtype(matrix), row_shape);
    const Expr pivot = part(row, 2, 0, 1);
    product = product * where(equal(best, 0.0), pivot, -pivot);
    const Expr swapped = where(equal(positions(node, size).unsqueeze(1), best), part(matrix, 1, 0, 1), matrix);
    const Expr rest = part(swapped, 1, 1, size - 1);
    const Expr factors = part(rest, 2, 0, 1) / where(equal(pivot, 0.0), pivot.number(1), pivot);
    matrix = part(rest, 2, 1, size - 1) - factors * part(row, 2, 1, size - 1);
  }
  return product.reshape(shape).cast(node.dtype(node[0]));
}

}  // namespace

std::vector<Operator> contraction_operators() {
  return {
      {"AveragePool", 1, lower_average_pool},
      {"Conv", 1, convolution(false)},
      {"ConvTranspose", 1, convolution(true)},
      {"Det", 11, lower_det, "Up to 1,024 rows"},
      {"Gemm", 1, lower_gemm},
      {"GlobalLpPool", 2, lp_pool(true)},
      {"GroupedMatMul", 29, lower_grouped_matmul},
      {"LpPool", 2, lp_pool(false)},
      {"MatMul", 1, [](Lowering& node) { return node.matmul(node[0], node[1]); }},
      {"MaxPool", 1, lower_max_pool},
  };
}

}  // namespace wg
