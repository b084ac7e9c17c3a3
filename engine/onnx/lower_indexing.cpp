// Operators that pick, place or repeat elements by their positions.
#include <algorithm>

#include "engine/onnx/lowering.h"

namespace wg {
namespace {

using enum ScalarOp;

ValueId lower_gather_elements(Lowering& node) {
  const int64_t axis = node.axis(0);
  const Shape shape = node.shape(node[1]);
  ValueId data = node[0];
  for (int64_t other = 0; other < std::ssize(shape); ++other) {
    if (other != axis) data = node.slice(data, other, 0, shape[other]);
  }
  return node.add(Gather{axis}, {data, node[1]}, node.dtype(data), shape);
}

// GatherND and ScatterND, with the indexed axes merged into one and each tuple of indices into a position along it.
struct MergedIndexing {
  ValueId data;       // [batch, indexed, rest]
  ValueId positions;  // [batch, tuples, rest]
  Shape picked;       // the shape of what the tuples pick, before merging
};

MergedIndexing merge_indexed_axes(Lowering& node, bool scatters) {
  const Shape from = node.shape(node[0]);
  Shape shape = node.shape(node[1]);
  const int64_t first = node.integer("batch_dims", 0);
  const int64_t tuple_axis = std::ssize(shape) - 1;
  if (first < 0 || first > tuple_axis || first + shape.back() > std::ssize(from) ||
      !std::equal(shape.begin(), shape.begin() + first, from.begin())) {
    throw bad_input("indices of {} do not fit data of {}", format_shape(shape), format_shape(from));
  }
  const int64_t end = first + shape.back();
  const ValueId tuples = node[1];
  // Looking an index up makes a negative one positive, and has it checked against its own axis.
  const auto index_along = [&](int64_t axis) {
    return node.take(node.integers(range(0, from[axis])), node.slice(tuples, tuple_axis, axis - first, 1), 0);
  };
  ValueId position = tuples;
  if (end == first) position = node.broadcast(node.scalar(DType::I64, 0), {shape.begin(), shape.end() - 1});
  if (end > first + 1) position = index_along(first);
  for (int64_t axis = first + 1; axis < end; ++axis) {
    position = node.apply_number(Mul, position, static_cast<double>(from[axis]));
    position = node.apply(Add, {position, index_along(axis)});
  }
  const Rows rows = rows_of(from, first, end);
  // A lookup takes the nearest entry, so a tuple that is out of range on one axis would name another tuple's place.
  for (int64_t axis = first; scatters && end > first + 1 && axis < end; ++axis) {
    const ValueId index = node.slice(tuples, tuple_axis, axis - first, 1);
    const auto length = static_cast<double>(from[axis]);
    const ValueId nowhere = node.scalar(DType::I64, static_cast<double>(rows.length));
    position = node.apply(Where, {node.apply_number(Less, index, length), position, nowhere});
    position = node.apply(Where, {node.apply_number(Less, index, -length), nowhere, position});
  }
  const Shape spread{rows.outer, rows_of(shape, first, tuple_axis).length, rows.inner};
  shape.pop_back();
  shape.insert(shape.end(), from.begin() + end, from.end());
  return {node.reshape(node[0], {rows.outer, rows.length, rows.inner}),
          node.add(View{0, {spread[1], 1, 0}}, {position}, node.dtype(position), spread), shape};
}

ValueId lower_gather_nd(Lowering& node) {
  const auto [data, positions, picked] = merge_indexed_axes(node, false);
  return node.reshape(node.add(Gather{1}, {data, positions}, node.dtype(data), node.shape(positions)), picked);
}

ValueId scatter(Lowering& node, int64_t axis, ValueId data, ValueId indices, ValueId updates) {
  using Combine = Scatter::Combine;
  const auto combine = [&](Combine how, ValueId into, ValueId from) {
    return node.add(Scatter{axis, how}, {into, indices, from}, node.dtype(into), node.shape(into));
  };
  const std::string name = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (name != "mean") {
    const std::map<std::string_view, Combine> combines{{"none", Combine::Replace},
                                                       {"add", Combine::Add},
                                                       {"mul", Combine::Mul},
                                                       {"min", Combine::Min},
                                                       {"max", Combine::Max}};
    return combine(combines.at(name), data, updates);
  }
  const DType wide = is_float(node.dtype(data)) ? node.wide_dtype(data) : DType::I64;
  const auto ones_like = [&](ValueId id) { return node.broadcast(node.scalar(wide, 1), node.shape(id)); };
  const ValueId counts = combine(Combine::Add, ones_like(data), ones_like(updates));
  ValueId sums = combine(Combine::Add, node.cast(data, wide), node.cast(updates, wide));
  // A mean of integers is rounded down.
  if (!is_float(wide)) sums = node.apply(Sub, {sums, node.apply(Mod, {sums, counts})});
  return node.cast(node.apply(Div, {sums, counts}), node.dtype(data));
}

ValueId lower_scatter_nd(Lowering& node) {
  const auto [data, positions, picked] = merge_indexed_axes(node, true);
  if (node.shape(node[2]) != picked) {
    throw bad_input("its updates are {}, not {}", format_shape(node.shape(node[2])), format_shape(picked));
  }
  const ValueId updates = node.reshape(node[2], node.shape(positions));
  return node.reshape(scatter(node, 1, data, positions, updates), node.shape(node[0]));
}

// The indices may cover only a corner of the data. The rest is cut off, and joined on again afterwards.
ValueId lower_scatter_elements(Lowering& node) {
  const int64_t axis = node.axis(0);
  const Shape corner = node.shape(node[1]);
  ValueId data = node[0];
  std::vector<std::pair<int64_t, ValueId>> margins;
  for (int64_t other = 0; other < std::ssize(corner); ++other) {
    if (other == axis) continue;
    const ValueId kept = node.slice(data, other, 0, corner[other]);
    if (kept == data) continue;
    margins.emplace_back(other, node.slice(data, other, corner[other], node.shape(data)[other] - corner[other]));
    data = kept;
  }
  data = scatter(node, axis, data, node[1], node[2]);
  for (auto margin = margins.rbegin(); margin != margins.rend(); ++margin) {
    data = node.concat({data, margin->second}, margin->first);
  }
  return data;
}

// The element of an axis that a position beyond its ends repeats.
int64_t padded_source(int64_t position, int64_t length, const std::string& mode) {
  if (mode == "edge" || length == 1) return std::clamp<int64_t>(position, 0, length - 1);
  const int64_t period = mode == "wrap" ? length : 2 * (length - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < length ? phase : period - phase;
}

ValueId lower_pad(Lowering& node) {
  const std::string mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const int64_t rank = node.rank(node[0]);
  const Shape pads = node.required_list("pads", 1);
  const Shape axes = node.has(3) ? resolve_axes(node.known_integers(3), rank) : range(0, rank);
  if (pads.size() != 2 * axes.size()) throw bad_input("it has {} pads for {} axes", pads.size(), axes.size());
  if (std::ranges::any_of(pads, [](int64_t pad) { return pad < INT32_MIN || pad > INT32_MAX; })) {
    throw bad_input("a pad is beyond the limit of {}", INT32_MAX);
  }
  const ValueId fill =
      node.has(2) ? node.reshape(node[2], {}) : node.scalar(node.dtype(node[0]), node.real("value", 0));
  ValueId result = node[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = std::max<int64_t>(pads[i], 0);
    const int64_t after = std::max<int64_t>(pads[axes.size() + i], 0);
    const int64_t start = before - pads[i];
    const int64_t length = node.shape(result)[axes[i]] - start - (after - pads[axes.size() + i]);
    if (mode == "constant" && length + before + after >= 0) {
      result = node.slice(node.pad(result, axes[i], before, after, fill), axes[i], start, length + before + after);
      continue;
    }
    if (length < 0) throw bad_input("its negative pads remove more than the whole of axis {}", axes[i]);
    result = node.slice(result, axes[i], start, length);
    if (before + after == 0) continue;
    if (length == 0) throw bad_input("an empty axis has nothing to repeat as padding");
    Shape sources = range(-before, length + after);
    for (int64_t& position : sources) position = padded_source(position, length, mode);
    result = node.take(result, node.integers(sources), axes[i]);
  }
  return result;
}

ValueId lower_tile(Lowering& node) {
  const Shape repeats = node.known_integers(1);
  Shape shape = node.shape(node[0]);
  if (repeats.size() != shape.size()) throw bad_input("it has {} repeats for {} axes", repeats.size(), shape.size());
  const Shape dense = strides_of(shape);
  Shape spread;
  View view;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    spread.insert(spread.end(), {repeats[axis], shape[axis]});
    view.strides.insert(view.strides.end(), {0, dense[axis]});
    shape[axis] = element_count(Shape{repeats[axis], shape[axis]});
  }
  return node.reshape(node.add(std::move(view), {node[0]}, node.dtype(node[0]), spread), shape);
}

// Column minus row, for each element of the first operand's matrices.
ValueId diagonal_numbers(Lowering& node) {
  const Shape shape = node.shape(node[0]);
  if (shape.size() < 2) throw bad_input("its operand of {} holds no matrix", format_shape(shape));
  const ValueId rows = node.unsqueeze(node.integers(range(0, shape[shape.size() - 2])), 1);
  return node.apply(Sub, {node.integers(range(0, shape.back())), rows});
}

ValueId lower_trilu(Lowering& node) {
  const ValueId diagonals = diagonal_numbers(node);
  const ValueId k = node.has(1) ? node.reshape(node[1], {}) : node.scalar(DType::I64, 0);
  const ValueId kept =
      node.flag("upper", true) ? node.apply(LessEqual, {k, diagonals}) : node.apply(LessEqual, {diagonals, k});
  return node.apply(Where, {kept, node[0], node.scalar(node.dtype(node[0]), 0)});
}

ValueId lower_eye_like(Lowering& node) {
  const DType dtype = dtype_from_onnx(node.integer("dtype", onnx_code_of(node.dtype(node[0]))));
  return node.cast(node.apply_number(Equal, diagonal_numbers(node), static_cast<double>(node.integer("k", 0))), dtype);
}

ValueId lower_one_hot(Lowering& node) {
  const int64_t rank = node.rank(node[0]) + 1;
  const int64_t axis = resolve_axis(node.integer("axis", -1), rank);
  const int64_t depth = node.known_integer(1);
  if (depth < 1) throw bad_input("its depth is {}", depth);
  const ValueId indices = node.unsqueeze(node.cast(node[0], DType::I64), axis);
  const auto counts_from = [&](int64_t first) {
    return node.apply(Equal, {indices, node.along(node.integers(range(first, first + depth)), axis, rank)});
  };
  ValueId hot = counts_from(0);
  if (node.opset() >= 11) hot = node.apply(Or, {hot, counts_from(-depth)});
  return node.apply(Where, {hot, node.slice(node[2], 0, 1, 1), node.slice(node[2], 0, 0, 1)});
}

ValueId lower_top_k(Lowering& node) {
  const int64_t axis = node.axis(-1);
  Shape shape = node.shape(node[0]);
  const Rows rows = rows_of(shape, axis, axis + 1);
  const int64_t k = shape[axis] = node.has("k") ? node.attribute<int64_t>("k") : node.known_integer(1);
  if (k < 0 || k > rows.length) throw bad_input("it cannot take {} of {} elements", k, rows.length);
  const ValueId positions = node.add(TopK{rows, k, node.flag("largest", true)}, {node[0]}, DType::I64, shape);
  if (node.wants(1)) node.set_output(1, positions);
  return node.add(Gather{axis}, {node[0], positions}, node.dtype(node[0]), shape);
}

int64_t block_size_of(const Lowering& node) {
  const auto block = node.attribute<int64_t>("blocksize");
  if (node.rank(node[0]) != 4 || block < 1 || block > 1 << 15) {
    throw bad_input("blocks of {} do not fit {}", block, format_shape(node.shape(node[0])));
  }
  return block;
}

bool is_depth_major(const Lowering& node) { return node.choice("mode", {"DCR", "CRD"}) == "DCR"; }

ValueId lower_depth_to_space(Lowering& node) {
  const int64_t block = block_size_of(node);
  const Shape from = node.shape(node[0]);
  const int64_t channels = from[1] / (block * block);
  const ValueId moved = is_depth_major(node)
                            ? node.transpose(node.reshape(node[0], {from[0], block, block, channels, from[2], from[3]}),
                                             {0, 3, 4, 1, 5, 2})
                            : node.transpose(node.reshape(node[0], {from[0], channels, block, block, from[2], from[3]}),
                                             {0, 1, 4, 2, 5, 3});
  return node.reshape(moved, {from[0], channels, from[2] * block, from[3] * block});
}

ValueId lower_space_to_depth(Lowering& node) {
  const int64_t block = block_size_of(node);
  const Shape from = node.shape(node[0]);
  const ValueId blocks = node.reshape(node[0], {from[0], from[1], from[2] / block, block, from[3] / block, block});
  const ValueId moved =
      node.transpose(blocks, is_depth_major(node) ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4});
  return node.reshape(moved, {from[0], from[1] * block * block, from[2] / block, from[3] / block});
}

ValueId lower_feature_extractor(Lowering& node) {
  const ValueId rows = node.rank(node[0]) == 1 ? node.unsqueeze(node[0], 0) : node[0];
  return node.take(rows, node.reshape(node[1], {element_count(node.shape(node[1]))}),
                   resolve_axis(-1, node.rank(rows)));
}

}  // namespace

std::vector<Operator> indexing_operators() {
  return {
      {"DepthToSpace", 1, lower_depth_to_space},
      {"EyeLike", 9, lower_eye_like},
      {"Gather", 1, [](Lowering& node) { return node.take(node[0], node[1], node.axis(0)); }},
      {"GatherElements", 11, lower_gather_elements},
      {"GatherND", 11, lower_gather_nd},
      {"OneHot", 9, lower_one_hot},
      {"Pad", 2, lower_pad},
      {"Scatter", 9, lower_scatter_elements},
      {"ScatterElements", 11, lower_scatter_elements},
      {"ScatterND", 11, lower_scatter_nd},
      {"SpaceToDepth", 1, lower_space_to_depth},
      {"Tile", 6, lower_tile},
      {"TopK", 1, lower_top_k},
      {"Trilu", 14, lower_trilu},
      {"ai.onnx.ml.ArrayFeatureExtractor", 1, lower_feature_extractor},
  };
}

}  // namespace wg
