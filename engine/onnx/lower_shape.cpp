// Operators that make constants, or move elements without changing them.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/onnx/lowering.h"

namespace wg {
namespace {

Tensor tensor_attribute(const Lowering& node, const std::string& name) { return node.attribute<StoredTensor>(name)(); }

ValueId lower_constant(Lowering& node) {
  if (node.has("value"))
    return node.of_type(node.constant(tensor_attribute(node, "value")),
                        node.attribute<StoredTensor>("value").type_code);
  if (node.has("value_float")) return node.scalar(DType::F32, node.attribute<double>("value_float"));
  if (node.has("value_ints")) return node.integers(node.attribute<Shape>("value_ints"));
  if (node.has("value_int")) {
    return node.constant(tensor_from_integers(DType::I64, {}, {node.attribute<int64_t>("value_int")}));
  }
  if (!node.has("value_floats")) throw bad_input("only dense constants of numbers are supported");
  const auto values = node.attribute<std::vector<double>>("value_floats");
  return node.constant(tensor_from_reals(DType::F32, {std::ssize(values)}, values));
}

// Models without weights make them this way, and they are profiled as they would be with weights in memory.
ValueId lower_constant_of_shape(Lowering& node) {
  constexpr int64_t kFillLimitBytes = int64_t{256} << 20;
  const Shape shape = node.known_integers(0);
  const Tensor fill = node.has("value") ? tensor_attribute(node, "value") : tensor_from_reals(DType::F32, {}, {0});
  if (fill.count() != 1) throw bad_input("its value has {} elements, not 1", fill.count());
  const int64_t size = size_in_bytes(fill.dtype, element_count(shape));
  if (size == 0 || size > kFillLimitBytes || bits_of(fill.dtype) < 8) {
    return node.broadcast(node.constant({fill.dtype, {}, fill.bytes}), shape);
  }
  std::vector<std::byte> bytes(size);
  std::ranges::copy(fill.bytes.span, bytes.begin());
  for (int64_t filled = std::ssize(fill.bytes.span); filled < size; filled *= 2) {
    std::memcpy(&bytes[filled], bytes.data(), std::min(filled, size - filled));
  }
  return node.constant(tensor_from_bytes(fill.dtype, shape, std::move(bytes)));
}

template <typename Number>
std::vector<Number> progression(const std::vector<Number>& start, const std::vector<Number>& limit,
                                const std::vector<Number>& delta) {
  if (start.size() != 1 || limit.size() != 1 || delta.size() != 1) throw bad_input("its operands must be scalars");
  const long double count = std::ceil((static_cast<long double>(limit[0]) - start[0]) / delta[0]);
  if (!std::isfinite(count)) throw bad_input("the range has no end");
  const auto length = static_cast<int64_t>(std::clamp(count, 0.0L, 0x1p62L));
  require_table_size(length);
  std::vector<Number> values(length);
  for (int64_t i = 0; i < length; ++i)
    values[i] = static_cast<Number>(start[0] + static_cast<long double>(i) * delta[0]);
  return values;
}

ValueId lower_range(Lowering& node) {
  const DType dtype = node.dtype(node[0]);
  if (is_float(dtype)) {
    const auto values = progression(node.known_reals(0), node.known_reals(1), node.known_reals(2));
    return node.constant(tensor_from_reals(dtype, {std::ssize(values)}, values));
  }
  const Shape values = progression(node.known_integers(0), node.known_integers(1), node.known_integers(2));
  return node.constant(tensor_from_integers(dtype, {std::ssize(values)}, values));
}

// A position as Python's slices read it.
int64_t clamp_position(int64_t position, int64_t length, int64_t lowest, int64_t highest) {
  return std::min(std::max(position < 0 ? position + length : position, lowest), highest);
}

ValueId lower_shape(Lowering& node) {
  const Shape shape = node.shape(node[0]);
  const int64_t rank = std::ssize(shape);
  const int64_t start = clamp_position(node.integer("start", 0), rank, 0, rank);
  const int64_t end = clamp_position(node.integer("end", rank), rank, start, rank);
  return node.integers({shape.begin() + start, shape.begin() + end});
}

ValueId lower_size(Lowering& node) {
  return node.constant(tensor_from_integers(DType::I64, {}, {element_count(node.shape(node[0]))}));
}

ValueId lower_reshape(Lowering& node) {
  const Shape from = node.shape(node[0]);
  Shape shape = node.required_list("shape", 1);
  for (size_t axis = 0; axis < shape.size() && !node.flag("allowzero"); ++axis) {
    if (shape[axis] != 0) continue;
    if (axis >= from.size()) throw bad_input("{} has no axis {} to copy", format_shape(from), axis);
    shape[axis] = from[axis];
  }
  if (const auto inferred = std::ranges::find(shape, -1); inferred != shape.end()) {
    const std::string asked = format_shape(shape);
    *inferred = 1;
    const int64_t others = element_count(shape);
    if (others == 0 || element_count(from) % others != 0) {
      throw bad_input("cannot reshape {} to {}", format_shape(from), asked);
    }
    *inferred = element_count(from) / others;
  }
  return node.reshape(node[0], shape);
}

ValueId lower_flatten(Lowering& node) {
  const int64_t rank = node.rank(node[0]);
  const Rows rows = rows_of(node.shape(node[0]), node.integer("axis", 1) == rank ? rank : node.axis(1), rank);
  return node.reshape(node[0], {rows.outer, rows.length});
}

ValueId lower_squeeze(Lowering& node) {
  const Shape from = node.shape(node[0]);
  const Shape axes = resolve_axes(node.list("axes", 1).value_or(Shape()), std::ssize(from));
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    const bool named = std::ranges::count(axes, axis) > 0;
    if (named && from[axis] != 1) throw bad_input("axis {} of {} is not of size 1", axis, format_shape(from));
    if (axes.empty() ? from[axis] != 1 : !named) shape.push_back(from[axis]);
  }
  return node.reshape(node[0], shape);
}

ValueId lower_unsqueeze(Lowering& node) {
  Shape shape = node.shape(node[0]);
  Shape axes = node.required_list("axes", 1);
  axes = resolve_axes(axes, std::ssize(shape) + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return node.reshape(node[0], shape);
}

ValueId lower_transpose(Lowering& node) {
  Shape reversed = range(0, node.rank(node[0]));
  std::ranges::reverse(reversed);
  return node.transpose(node[0], node.attribute<Shape>("perm", reversed));
}

ValueId lower_expand(Lowering& node) {
  const Shape from = node.shape(node[0]);
  Shape shape = node.known_integers(1);
  if (shape.size() < from.size()) shape.insert(shape.begin(), from.size() - shape.size(), 1);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    int64_t& size = shape[shape.size() - from.size() + axis];
    if (size == 1) size = from[axis];
  }
  return node.broadcast(node[0], shape);
}

ValueId lower_slice(Lowering& node) {
  const Shape starts = node.required_list("starts", 1);
  const Shape ends = node.required_list("ends", 2);
  const Shape axes = resolve_axes(node.list("axes", 3).value_or(range(0, std::ssize(starts))), node.rank(node[0]));
  const Shape steps = node.has(4) ? node.known_integers(4) : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    throw bad_input("its starts, ends, axes and steps differ in length");
  }
  ValueId result = node[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) throw bad_input("a step is 0");
    const int64_t length = node.shape(result)[axes[i]];
    const int64_t step = std::clamp(steps[i], -length - 1, length + 1);
    const int64_t highest = step > 0 ? length : length - 1;
    const int64_t start = clamp_position(starts[i], length, 0, highest);
    const int64_t end = clamp_position(ends[i], length, step > 0 ? 0 : -1, highest);
    const int64_t span = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
    result = node.slice(result, axes[i], start, divide_up(span, std::abs(step)), step);
  }
  return result;
}

ValueId lower_split(Lowering& node) {
  const int64_t axis = node.axis(0);
  const int64_t length = node.shape(node[0])[axis];
  const int64_t count = node.output_count();
  Shape sizes = node.list("split", 1).value_or(Shape());
  if (sizes.empty()) {
    sizes.assign(count, divide_up(length, count));
    sizes.back() = length - sizes[0] * (count - 1);
  }
  if (std::ssize(sizes) != count) throw bad_input("it has {} sizes for {} outputs", sizes.size(), count);
  const std::vector<ValueId> parts = node.split(node[0], axis, sizes);
  for (int64_t i = 0; i < count; ++i) node.set_output(i, parts[i]);
  return parts[0];
}

ValueId lower_concat(Lowering& node) { return node.concat(node.operands(), node.axis(1)); }

}  // namespace

std::vector<Operator> shape_operators() {
  return {
      {"Concat", 1, lower_concat},
      {"Constant", 1, lower_constant, "Dense tensors and numbers"},
      {"ConstantOfShape", 9, lower_constant_of_shape},
      {"Expand", 8, lower_expand},
      {"Flatten", 1, lower_flatten},
      {"Range", 11, lower_range},
      {"Reshape", 1, lower_reshape},
      {"Shape", 1, lower_shape},
      {"Size", 1, lower_size},
      {"Slice", 1, lower_slice},
      {"Split", 2, lower_split},
      {"Squeeze", 1, lower_squeeze},
      {"Transpose", 1, lower_transpose},
      {"Unsqueeze", 1, lower_unsqueeze},
  };
}

}  // namespace wg
