// Operators that put elements at places which follow from windows, lengths or offsets.
#include <algorithm>

#include "engine/onnx/expr.h"

namespace wg {
namespace {

Shape bounded_list(const Lowering& node, const std::string& name, size_t count, int64_t lowest) {
  constexpr int64_t kHighest = int64_t{1} << 24;
  auto values = node.attribute<Shape>(name, Shape(count, lowest));
  if (values.size() != count || std::ranges::any_of(values, [&](int64_t x) { return x < lowest || x > kHighest; }))
    throw bad_input("the attribute '{}' needs {} values from {} to {}", name, count, lowest, kHighest);
  return values;
}

ValueId lower_center_crop_pad(Lowering& node) {
  ValueId id = node[0];
  const Shape lengths = node.known_integers(1);
  const Shape axes = resolve_axes(node.attribute<Shape>("axes", range(0, node.rank(id))), node.rank(id));
  if (lengths.size() != axes.size()) throw bad_input("it has {} lengths for {} axes", lengths.size(), axes.size());
  element_count(lengths);  // throws on an impossible shape
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extra = lengths[i] - node.shape(id)[axes[i]];
    id = extra < 0 ? node.slice(id, axes[i], -extra / 2, lengths[i])
                   : node.pad(id, axes[i], extra / 2, extra - extra / 2, node.scalar(node.dtype(id), 0));
  }
  return id;
}

// The columns are added into the padded image, whose margins are then cut off.
ValueId lower_col_to_im(Lowering& node) {
  const Shape columns = node.shape_of_rank(node[0], 3);
  const Shape image = node.known_integers(1);
  const Shape block = node.known_integers(2);
  const size_t rank = image.size();
  if (block.size() != rank || element_count(block) == 0 || element_count(image) == 0)
    throw bad_input("blocks of {} do not fit an image of {}", format_shape(block), format_shape(image));
  const Shape dilations = bounded_list(node, "dilations", rank, 1);
  const Shape strides = bounded_list(node, "strides", rank, 1);
  const Shape pads = bounded_list(node, "pads", 2 * rank, 0);
  Shape padded = image;
  for (size_t i = 0; i < rank; ++i) padded[i] += pads[i] + pads[rank + i];
  const int64_t padded_count = element_count(padded);
  const Shape dense = strides_of(padded);
  Shape windows = block;
  View view{0, Shape(2 * rank)};
  for (size_t i = 0; i < rank; ++i) {
    const int64_t extent = element_count(Shape{block[i] - 1, dilations[i]}) + 1;
    if (extent > padded[i]) throw bad_input("a window of {} does not fit a padded axis of {}", extent, padded[i]);
    windows.push_back((padded[i] - extent) / strides[i] + 1);
    view.strides[i] = block[i] == 1 ? 0 : dense[i] * dilations[i];
    view.strides[rank + i] = windows.back() == 1 ? 0 : dense[i] * strides[i];
  }
  const int64_t channels = columns[1] / element_count(block);
  const Shape rows{columns[0] * channels, element_count(windows)};
  const ValueId places = node.add(std::move(view), {positions(node, padded_count)}, DType::I64, windows);
  const ValueId updates = node.reshape(node.widened(node[0]), rows);
  const DType dtype = node.dtype(updates);
  const Shape flat{rows[0], padded_count};
  const ValueId indices = node.broadcast(node.reshape(places, {rows[1]}), rows);
  ValueId sums = node.add(Scatter{1, Scatter::Combine::Add}, {node.zeros(dtype, flat), indices, updates}, dtype, flat);
  padded.insert(padded.begin(), {columns[0], channels});
  sums = node.reshape(sums, padded);
  for (int64_t i = 0; i < std::ssize(image); ++i) sums = node.slice(sums, 2 + i, pads[i], image[i]);
  return node.cast(sums, node.dtype(node[0]));
}

ValueId lower_max_unpool(Lowering& node) {
  const size_t rank = node.attribute<Shape>("kernel_shape").size();
  Shape shape = node.shape_of_rank(node[0], static_cast<int64_t>(rank) + 2);
  const int64_t count = element_count(shape);
  const Shape kernel = bounded_list(node, "kernel_shape", rank, 1);
  const Shape strides = bounded_list(node, "strides", rank, 1);
  const Shape pads = bounded_list(node, "pads", 2 * rank, 0);
  for (size_t i = 0; i < rank; ++i)
    shape[2 + i] = element_count(Shape{shape[2 + i], strides[i]}) - strides[i] - pads[i] - pads[rank + i] + kernel[i];
  if (node.has(2)) shape = node.known_integers(2);
  const DType dtype = node.dtype(node[0]);
  const Shape flat{element_count(shape)};
  const std::vector<ValueId> operands{node.zeros(dtype, flat), node.reshape(node[1], {count}),
                                      node.reshape(node[0], {count})};
  return node.reshape(node.add(Scatter{0, Scatter::Combine::Replace}, operands, dtype, flat), shape);
}

ValueId lower_reverse_sequence(Lowering& node) {
  const Shape shape = node.shape(node[0]);
  const int64_t rank = std::ssize(shape);
  const int64_t time_axis = resolve_axis(node.integer("time_axis", 0), rank);
  const int64_t batch_axis = resolve_axis(node.integer("batch_axis", 1), rank);
  const Expr times(node, node.along(positions(node, shape[time_axis]), time_axis, rank));
  const Expr lengths(node, node.along(node.cast(node[1], DType::I64), batch_axis, rank));
  const ValueId sources = node.broadcast(where(times < lengths, lengths - times - 1.0, times), shape);
  return node.add(Gather{time_axis}, {node[0], sources}, node.dtype(node[0]), shape);
}

ValueId lower_tensor_scatter(Lowering& node) {
  const Shape shape = node.shape(node[0]);
  const int64_t rank = std::ssize(shape);
  const int64_t axis = node.axis(-2);
  const Shape updated = node.shape_of_rank(node[1], rank);
  Expr places(node, node.along(positions(node, updated[axis]), axis, rank));
  if (node.has(2)) places = places + places.with(node.along(node[2], 0, rank));
  if (node.choice("mode", {"linear", "circular"}) == "circular") places = places % shape[axis];
  return node.add(Scatter{axis, Scatter::Combine::Replace}, {node[0], node.broadcast(places, updated), node[1]},
                  node.dtype(node[0]), shape);
}

}  // namespace

std::vector<Operator> placing_operators() {
  return {
      {"CenterCropPad", 18, lower_center_crop_pad}, {"Col2Im", 18, lower_col_to_im},
      {"MaxUnpool", 9, lower_max_unpool},           {"ReverseSequence", 10, lower_reverse_sequence},
      {"TensorScatter", 24, lower_tensor_scatter},
  };
}

}  // namespace wg
