// Resize, one axis at a time, as a gather with constant positions and weights.
#include <algorithm>
#include <cmath>

#include "engine/onnx/lowering.h"

namespace wg {
namespace {

struct Stretch {
  int64_t axis;
  int64_t length;
  int64_t result_length = 0;
  double scale = 1;
  double crop_start = 0;
  double crop_end = 1;
};

struct Method {
  std::string mode;
  std::string coordinates;
  std::string rounding;
};

Method read_method(const Lowering& node) {
  const std::string mode = node.choice("mode", {"nearest", "linear", "cubic"});
  if (node.opset() < 11) return {mode, "asymmetric", "floor"};
  return {mode,
          node.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                       "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})};
}

int64_t checked_length(double length) {
  if (!(length >= 0 && length <= kTableLimit)) throw bad_input("cannot resize an axis to a length of {}", length);
  return static_cast<int64_t>(length);
}

void require_count(size_t count, size_t wanted, std::string_view what) {
  if (count != wanted) throw bad_input("it has {} {} where {} are needed", count, what, wanted);
}

void apply_sizes(Lowering& node, std::vector<Stretch>& stretches) {
  const std::vector<double> sizes = node.known_reals(3);
  require_count(sizes.size(), stretches.size(), "sizes");
  for (size_t i = 0; i < sizes.size(); ++i) {
    stretches[i].result_length = checked_length(sizes[i]);
    stretches[i].scale = sizes[i] / static_cast<double>(stretches[i].length);
  }
  const std::string policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") return;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  for (Stretch& stretch : stretches) {
    stretch.scale = policy == "not_larger" ? least.scale : most.scale;
    stretch.result_length = checked_length(std::round(stretch.scale * static_cast<double>(stretch.length)));
  }
}

void apply_scales(Lowering& node, std::vector<Stretch>& stretches) {
  const auto scales =
      node.has("scales") ? node.attribute<std::vector<double>>("scales") : node.known_reals(node.opset() < 11 ? 1 : 2);
  require_count(scales.size(), stretches.size(), "scales");
  for (size_t i = 0; i < scales.size(); ++i) {
    stretches[i].scale = scales[i];
    // In f32, as the scale is, so that 0.7 of 10 is 7.
    stretches[i].result_length =
        checked_length(round_to(DType::F32, scales[i] * static_cast<double>(stretches[i].length)));
  }
}

std::vector<Stretch> read_stretches(Lowering& node, const Method& method) {
  const Shape shape = node.shape(node[0]);
  std::vector<Stretch> stretches;
  for (const int64_t axis :
       resolve_axes(node.attribute<Shape>("axes", range(0, std::ssize(shape))), std::ssize(shape))) {
    stretches.push_back({axis, shape[axis]});
  }
  if (stretches.empty()) return stretches;
  (node.has(3) && element_count(node.shape(node[3])) > 0 ? apply_sizes : apply_scales)(node, stretches);
  if (method.coordinates == "tf_crop_and_resize") {
    const std::vector<double> region = node.known_reals(1);
    require_count(region.size(), 2 * stretches.size(), "bounds of its region");
    if (!std::ranges::all_of(region, [](double bound) { return std::isfinite(bound); })) {
      throw bad_input("its region is not finite");
    }
    for (size_t i = 0; i < stretches.size(); ++i) {
      stretches[i].crop_start = region[i];
      stretches[i].crop_end = region[stretches.size() + i];
    }
  }
  return stretches;
}

// Where an element of the result lies in the operand.
double source_of(const Stretch& stretch, const std::string& coordinates, int64_t index) {
  const auto x = static_cast<double>(index);
  const auto length = static_cast<double>(stretch.length);
  const auto result_length = static_cast<double>(stretch.result_length);
  const double exact_length = length * stretch.scale;
  const bool single = stretch.result_length == 1;
  // In f32, as the scale is, so that 4 over 0.8 is 5.
  const auto unscaled = [&](double position) { return round_to(DType::F32, position / stretch.scale); };
  if (coordinates == "asymmetric") return unscaled(x);
  if (coordinates == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  if (coordinates == "align_corners") return single ? 0 : x * (length - 1) / (result_length - 1);
  if (coordinates == "tf_crop_and_resize") {
    const double fraction = single ? 0.5 : x / (result_length - 1);
    return (stretch.crop_start + fraction * (stretch.crop_end - stretch.crop_start)) * (length - 1);
  }
  if (coordinates == "pytorch_half_pixel" && single) return 0;
  const double centred = unscaled(x + 0.5) - 0.5;
  if (coordinates != "half_pixel_symmetric") return centred;
  return centred + length / 2 * (1 - result_length / exact_length);
}

int64_t clamped(double position, const Stretch& stretch) {
  return static_cast<int64_t>(std::max(std::min(position, static_cast<double>(stretch.length - 1)), 0.0));
}

ValueId take_nearest(Lowering& node, ValueId id, const Stretch& stretch, const std::vector<double>& sources,
                     const std::string& rounding) {
  // A scale such as 1/3 is inexact, and must not push a position that is whole or half to the other side.
  constexpr double kSlack = 1e-9;
  const double offset = rounding.starts_with("round") ? 0.5 : 0;
  const bool uses_floor = rounding == "floor" || rounding == "round_prefer_ceil";
  Shape positions;
  for (const double x : sources) {
    positions.push_back(
        clamped(uses_floor ? std::floor(x + offset + kSlack) : std::ceil(x - offset - kSlack), stretch));
  }
  return node.take(id, node.integers(positions), stretch.axis);
}

double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

struct Filter {
  double narrowing;
  int64_t radius;
};

// Refuses one whose table of taps would be too large.
Filter checked_filter(const Lowering& node, const Stretch& stretch, bool cubic) {
  const double narrowing = node.flag("antialias") ? std::min(stretch.scale, 1.0) : 1;
  const int64_t radius = checked_length(std::ceil((cubic ? 2 : 1) / narrowing));
  require_table_size(stretch.result_length * 2 * radius);
  return {narrowing, radius};
}

ValueId interpolate(Lowering& node, ValueId id, const Stretch& stretch, const std::vector<double>& sources,
                    bool cubic) {
  const auto [narrowing, radius] = checked_filter(node, stretch, cubic);
  const Shape table{stretch.result_length, 2 * radius};
  const double a = node.real("cubic_coeff_a", -0.75);
  const bool excludes_outside = node.flag("exclude_outside");
  Shape positions;
  std::vector<double> weights;
  for (const double x : sources) {
    double total = 0;
    for (int64_t tap = 1 - radius; tap <= radius; ++tap) {
      const double position = std::floor(x) + static_cast<double>(tap);
      const double distance = std::abs(position - x) * narrowing;
      positions.push_back(clamped(position, stretch));
      const double weight = cubic ? cubic_weight(distance, a) : std::max(1 - distance, 0.0);
      total += weights.emplace_back(excludes_outside && position != static_cast<double>(positions.back()) ? 0 : weight);
    }
    for (double& weight : std::span(weights).last(2 * radius)) weight /= total;
  }
  const ValueId taps = node.take(id, node.constant(tensor_from_integers(DType::I64, table, positions)), stretch.axis);
  const ValueId factors = node.constant(tensor_from_reals(node.wide_dtype(id), table, weights));
  const ValueId terms = node.apply_unrounded(ScalarOp::Mul, taps, node.along(factors, stretch.axis, node.rank(taps)));
  return node.reduce(Reduce::Kind::Sum, terms, {stretch.axis + 1}, false);
}

ValueId fill_outside(Lowering& node, ValueId id, const Stretch& stretch, const std::vector<double>& sources) {
  Shape inside;
  for (const double x : sources) inside.push_back(x >= 0 && x <= static_cast<double>(stretch.length - 1) ? 1 : 0);
  if (std::ranges::count(inside, 0) == 0) return id;
  const ValueId mask = node.constant(tensor_from_integers(DType::Bool, {stretch.result_length}, inside));
  return node.apply(ScalarOp::Where, {node.along(mask, stretch.axis, node.rank(id)), id,
                                      node.scalar(node.dtype(id), node.real("extrapolation_value", 0))});
}

// So that a refusal does not wait for tables, which can take seconds to work out.
void check_sizes(Lowering& node, const std::vector<Stretch>& stretches, const Method& method) {
  Shape shape = node.shape(node[0]);
  for (const Stretch& stretch : stretches) {
    if (stretch.result_length == stretch.length) continue;
    if (stretch.length == 0) throw bad_input("an empty axis cannot be resized");
    shape[stretch.axis] = stretch.result_length;
    Shape gathered = shape;
    if (method.mode != "nearest") gathered.push_back(2 * checked_filter(node, stretch, method.mode == "cubic").radius);
    element_count(gathered);  // Throws if it is too large.
  }
}

// As ONNX Runtime has it, plain linear interpolation truncates, and the others round. A cubic can overshoot the type.
ValueId to_integers(Lowering& node, ValueId id, const Method& method) {
  const DType dtype = node.dtype(node[0]);
  if (method.mode == "cubic" || node.flag("antialias"))
    id = node.apply(ScalarOp::Floor, {node.apply_number(ScalarOp::Add, id, 0.5)});
  const double end = std::ldexp(1, bits_of(dtype) - (is_signed_integer(dtype) ? 1 : 0));
  id = node.apply_number(ScalarOp::Max, id, is_signed_integer(dtype) ? -end : 0);
  id = node.apply_number(ScalarOp::Min, id, std::floor(std::nextafter(end, 0)));
  return node.truncated(id, dtype);
}

ValueId lower_resize(Lowering& node) {
  const Method method = read_method(node);
  const DType dtype = node.dtype(node[0]);
  const bool nearest = method.mode == "nearest";
  ValueId result = node[0];
  const std::vector<Stretch> stretches = read_stretches(node, method);
  check_sizes(node, stretches, method);
  for (const Stretch& stretch : stretches) {
    std::vector<double> sources(stretch.result_length);
    bool moves = stretch.result_length != stretch.length;
    for (int64_t i = 0; i < stretch.result_length; ++i) {
      sources[i] = source_of(stretch, method.coordinates, i);
      moves |= sources[i] != static_cast<double>(i);
    }
    if (!moves) continue;
    if (!nearest && !is_float(node.dtype(result))) result = node.as_real(result);
    // Before opset 11, shrinking rounded up.
    const std::string rounding = node.opset() < 11 && stretch.scale < 1 ? "ceil" : method.rounding;
    result = nearest ? take_nearest(node, result, stretch, sources, rounding)
                     : interpolate(node, result, stretch, sources, method.mode == "cubic");
    if (method.coordinates == "tf_crop_and_resize") result = fill_outside(node, result, stretch, sources);
  }
  return node.dtype(result) == dtype ? result : to_integers(node, result, method);
}

}  // namespace

std::vector<Operator> resize_operators() { return {{"Resize", 10, lower_resize}, {"Upsample", 7, lower_resize}}; }

}  // namespace wg
