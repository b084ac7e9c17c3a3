// Operators that read an image between its pixels, at places that the data gives.
#include <algorithm>
#include <cmath>

#include "engine/onnx/expr.h"

namespace wg {
namespace {

using enum ScalarOp;

// The pixels along one axis that each of a batch's points is made from. All are [batch, points, taps] or broadcast to
// it, and hold floats but the last.
struct PixelTaps {
  Expr pixels;
  Expr weights;
  std::optional<Expr> is_inside;  // where this is false, the pixel counts as zero
};

Expr counting_like(Expr like, int64_t count) { return positions(*like.node, count).cast(like.node->dtype(like)); }

// `x` is [batch, points]. The count is 1 for the nearest pixel, 2 for linear and 4 for cubic interpolation.
PixelTaps taps_around(Expr x, int64_t count) {
  constexpr double kCubic = -0.75;
  x = x.unsqueeze(2);
  if (count == 1) return {x(Round), x.number(1)};
  const Expr pixels = x(Floor) + (counting_like(x, count) - (count / 2 - 1));
  const Expr gap = (pixels - x)(Abs);
  if (count == 2) return {pixels, 1.0 - gap};
  const Expr near = (gap * (kCubic + 2) - (kCubic + 3)) * gap * gap + 1.0;
  const Expr far = (((gap - 5.0) * gap + 8.0) * gap - 4.0) * kCubic;
  return {pixels, where(gap <= 1.0, near, far)};
}

PixelTaps with_zeros_outside(PixelTaps taps, int64_t length) {
  taps.is_inside = (0.0 <= taps.pixels) & (taps.pixels < length);
  return taps;
}

// From [batch, channels, space...] and the taps of each spatial axis: the weighted pixels, as [batch, channels, points,
// taps]. A pixel beyond an edge is read at the edge.
Expr weighted_pixels(Expr image, const std::vector<PixelTaps>& axes, int64_t point_count) {
  Lowering& node = *image.node;
  const Shape shape = image.shape();
  const int64_t rank = std::ssize(axes);
  Expr place(node, node.scalar(DType::I64, 0));
  Expr weight = image.number(1);
  Expr is_inside(node, node.scalar(DType::Bool, 1));
  Shape all{shape[0], point_count};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const PixelTaps& taps = axes[axis];
    all.push_back(taps.pixels.shape().back());
    const auto spread = [&](Expr part) {
      Shape sizes = part.shape();
      if (sizes.empty()) return part;
      sizes.insert(sizes.begin() + 2, axis, 1);
      sizes.resize(2 + rank, 1);
      return part.reshape(sizes);
    };
    const int64_t length = shape[2 + axis];
    place = place * length + spread(clamped(taps.pixels, int64_t{0}, length - 1).cast(DType::I64));
    weight = weight * spread(taps.weights);
    if (taps.is_inside) is_inside = is_inside & spread(*taps.is_inside);
  }
  const int64_t tap_count = element_count(std::span(all).subspan(2));
  const auto flat = [&](Expr part) {
    return part.with(node.broadcast(part, all)).reshape({shape[0], 1, point_count * tap_count});
  };
  const Shape gathered{shape[0], shape[1], point_count * tap_count};
  const Expr planes = image.reshape({shape[0], shape[1], element_count(std::span(shape).subspan(2))});
  const Expr pixels(node,
                    node.add(Gather{2}, {planes, node.broadcast(flat(place), gathered)}, node.dtype(image), gathered));
  return zero_unless(flat(is_inside), pixels * flat(weight)).reshape({shape[0], shape[1], point_count, tap_count});
}

Expr interpolate(Expr image, const std::vector<PixelTaps>& axes, int64_t point_count) {
  return image.with(image.node->reduce(Reduce::Kind::Sum, weighted_pixels(image, axes, point_count), {3}, false));
}

ValueId lower_grid_sample(Lowering& node) {
  const Expr image(node, node.as_real(node[0]));
  const Shape from = image.shape();
  const int64_t rank = std::ssize(from) - 2;
  Shape shape = node.shape_of_rank(node[1], rank + 2);
  if (rank < 1 || shape.back() != rank || shape[0] != from[0])
    throw bad_input("a grid of {} does not fit an image of {}", format_shape(shape), format_shape(from));
  shape.pop_back();
  const int64_t point_count = element_count(std::span(shape).subspan(1));
  const ValueId grid = node.reshape(node.cast(node[1], node.dtype(image)), {from[0], point_count, rank});
  const std::string mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns = node.flag("align_corners");
  std::vector<PixelTaps> axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t length = from[2 + axis];
    const Expr twice = image.with(node.select(grid, 2, rank - 1 - axis)) + 1.0;
    const Expr x = aligns ? twice * 0.5 * (length - 1) : (twice * length - 1.0) * 0.5;
    PixelTaps taps = taps_around(x, mode == "nearest" ? 1 : (mode.ends_with("linear") ? 2 : 4));
    if (padding == "reflection" && length > 1) {
      const int64_t period = aligns ? 2 * (length - 1) : 2 * length;
      const Expr phase = taps.pixels % period;
      taps.pixels = lesser(phase, (aligns ? period : period - 1) - phase);
    }
    axes.push_back(padding == "zeros" ? with_zeros_outside(taps, length) : taps);
  }
  shape.insert(shape.begin() + 1, from[1]);
  return interpolate(image, axes, point_count).reshape(shape).cast(node.dtype(node[0]));
}

ValueId lower_affine_grid(Lowering& node) {
  const Shape size = node.known_integers(1);
  const int64_t rank = std::ssize(size) - 2;
  if (rank < 1 || node.shape(node[0]) != Shape{size[0], rank, rank + 1})
    throw bad_input("matrices of {} do not fit a size of {}", format_shape(node.shape(node[0])), format_shape(size));
  Shape shape(size.begin() + 2, size.end());
  const Expr matrices = wide_operand(node, 0);
  std::vector<ValueId> coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const Expr twice = counting_like(matrices, shape[axis]) * 2.0;
    const Expr x =
        node.flag("align_corners") ? twice / std::max<int64_t>(shape[axis] - 1, 1) : (twice + 1.0) / shape[axis];
    coordinates.push_back(node.broadcast(node.along(x - 1.0, axis, rank), shape));
  }
  coordinates.push_back(node.broadcast(matrices.number(1), shape));
  const ValueId points = node.reshape(node.stack(coordinates, rank), {1, element_count(shape), rank + 1});
  shape.insert(shape.begin(), size[0]);
  shape.push_back(rank);
  return node.cast(node.reshape(node.matmul(points, node.transpose(matrices, {0, 2, 1})), shape), node.dtype(node[0]));
}

std::vector<Tensor> largest_count(const std::vector<Tensor>& counts) {
  double largest = 1;
  for (int64_t i = 0; i < counts[0].count(); ++i) largest = std::fmax(largest, counts[0].real(i));
  return {tensor_from_reals(DType::I64, {}, {std::min<double>(largest, kTableLimit)})};
}

// Every bin gets as many samples as the largest needs, and leaves out those that it does not.
ValueId lower_roi_align(Lowering& node) {
  const Shape from = node.shape_of_rank(node[0], 4);
  const int64_t count = node.shape_of_rank(node[1], 2)[0];
  const Shape bins{node.integer("output_height", 1), node.integer("output_width", 1)};
  const bool shifts = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Expr corners = wide_operand(node, 1) * node.real("spatial_scale", 1) - (shifts ? 0.5 : 0.0);
  const int64_t ratio = node.integer("sampling_ratio", 0);
  Shape all{count, bins[0], bins[1]};
  std::vector<Expr> places;
  std::vector<Expr> is_taken;
  Expr sample_counts = corners.number(1);
  for (int64_t axis = 0; axis < 2; ++axis) {
    const auto corner = [&](int64_t first) {
      return corners.with(node.along(node.select(corners, 1, first - axis), 0, 5));
    };
    const Expr start = corner(1);
    const Expr length = corner(3) - start;
    const Expr bin = (shifts ? length : greater(length, 1.0)) / bins[axis];
    const Expr samples = ratio > 0 ? bin.number(static_cast<double>(ratio)) : bin(Ceil);
    all.push_back(ratio > 0 ? ratio : node.decide({samples}, largest_count)[0].integer(0));
    const Expr bin_numbers = bin.with(node.along(counting_like(bin, bins[axis]), 1 + axis, 5));
    const Expr sample_numbers = bin.with(node.along(counting_like(bin, all.back()), 3 + axis, 5));
    places.push_back(start + bin_numbers * bin + (sample_numbers + 0.5) * bin / greater(samples, 1.0));
    is_taken.push_back(sample_numbers < samples);
    sample_counts = sample_counts * samples;
  }
  const int64_t point_count = element_count(all);
  const auto flat = [&](ValueId id) { return Expr(node, node.broadcast(id, all)).reshape({1, point_count}); };
  // The batch is one more axis, with one tap.
  std::vector<PixelTaps> axes{taps_around(flat(node.along(node.cast(node[2], node.dtype(corners)), 0, 5)), 1)};
  for (int64_t axis = 0; axis < 2; ++axis) {
    const Expr x = flat(places[axis]);
    axes.push_back(taps_around(clamped(x, int64_t{0}, from[2 + axis] - 1), 2));
    axes.back().is_inside = ((-1.0 <= x) & (x <= from[2 + axis])).unsqueeze(2);
  }
  const Expr image = corners.with(node.move_axis(node.widened(node[0]), 1, 0)).unsqueeze(0);
  const Expr terms =
      weighted_pixels(image, axes, point_count).reshape({from[1], count, bins[0], bins[1], all[3], all[4], 4});
  const Expr counts = sample_counts.with(node.broadcast(sample_counts, {count, 1, 1, 1, 1})).reshape({count, 1, 1});
  const Expr keeps = (is_taken[0] & is_taken[1]).unsqueeze(-1);
  const auto pooled = [&](Reduce::Kind kind, double identity) {
    return terms.with(node.reduce(kind, where(keeps, terms, terms.number(identity)), {4, 5, 6}, false));
  };
  const Expr result = node.choice("mode", {"avg", "max"}) == "avg"
                          ? pooled(Reduce::Kind::Sum, 0) / greater(counts, 1.0)
                          : zero_unless(0.0 < counts, pooled(Reduce::Kind::Max, -largest_of(node.dtype(terms))));
  return node.cast(node.move_axis(result, 0, 1), node.dtype(node[0]));
}

// The windows are sampled into columns, which the weights multiply.
ValueId lower_deform_conv(Lowering& node) {
  const Shape from = node.shape(node[0]);
  const int64_t rank = std::ssize(from) - 2;
  const Shape weights = node.shape_of_rank(node[1], rank + 2);
  Shape shape = node.shape_of_rank(node[2], rank + 2);
  const int64_t groups = node.integer("group", 1);
  const int64_t offset_groups = node.integer("offset_group", 1);
  if (rank < 1 || groups < 1 || offset_groups < 1 || offset_groups > from[1])
    throw bad_input("its groups do not fit an image of {}", format_shape(from));
  const auto sizes = [&](const char* name, int64_t fallback, int64_t axis) {
    const auto values = node.attribute<Shape>(name, Shape(rank, fallback));
    if (std::ssize(values) < rank) throw bad_input("the attribute '{}' needs a value for each spatial axis", name);
    return values[axis];
  };
  Shape all(weights.begin() + 2, weights.end());
  const int64_t window = element_count(all);
  const int64_t place_count = element_count(std::span(shape).subspan(2));
  all.insert(all.end(), shape.begin() + 2, shape.end());
  const int64_t batch = element_count(Shape{from[0], offset_groups});
  const int64_t point_count = element_count(all);
  const Expr offsets = wide_operand(node, 2).reshape({batch, window, rank, place_count});
  std::vector<PixelTaps> axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto steps = [&](int64_t at, int64_t step) {
      return offsets.with(node.along(counting_like(offsets, all[at]), at, 2 * rank)) * step;
    };
    const Expr regular = steps(axis, sizes("dilations", 1, axis)) + steps(rank + axis, sizes("strides", 1, axis));
    const Expr x = regular.with(node.broadcast(regular - sizes("pads", 0, axis), all)).reshape({point_count}) +
                   offsets.with(node.select(offsets, 2, axis)).reshape({batch, point_count});
    axes.push_back(with_zeros_outside(taps_around(x, 2), from[2 + axis]));
  }
  Shape grouped = from;
  grouped[0] = batch;
  grouped[1] = from[1] / offset_groups;
  Expr columns = interpolate(wide_operand(node, 0).reshape(grouped), axes, point_count);
  if (node.has(4)) columns = columns * wide_operand(node, 4).reshape({batch, 1, point_count});
  const int64_t depth = weights[1] * window;
  Expr result = columns.with(node.matmul(wide_operand(node, 1).reshape({groups, weights[0] / groups, depth}),
                                         columns.reshape({from[0], groups, depth, place_count})));
  shape[1] = weights[0];
  result = result.reshape(shape);
  if (node.has(3)) result = result + result.with(node.along(wide_operand(node, 3), 1, rank + 2));
  return result.cast(node.dtype(node[0]));
}

}  // namespace

std::vector<Operator> sampling_operators() {
  return {
      {"AffineGrid", 20, lower_affine_grid},
      {"DeformConv", 19, lower_deform_conv},
      {"GridSample", 16, lower_grid_sample},
      {"RoiAlign", 10, lower_roi_align},
      {"com.microsoft.GridSample", 1, lower_grid_sample},
  };
}

}  // namespace wg
