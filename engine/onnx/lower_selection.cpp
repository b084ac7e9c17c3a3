// Operators whose results have a size that depends on the data. The host picks their indices between two stages.
#include <algorithm>
#include <cmath>
#include <compare>

#include "engine/onnx/lowering.h"

namespace wg {
namespace {

using Tensors = std::vector<Tensor>;

Tensor index_vector(const Shape& indices) { return tensor_from_integers(DType::I64, {std::ssize(indices)}, indices); }

Shape nonzero_places(const Tensor& tensor) {
  Shape places;
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    if (tensor.real(i) != 0) places.push_back(i);
  }
  return places;
}

Tensors nonzero_coordinates(const Tensors& operands) {
  const Shape& shape = operands[0].shape;
  const Shape places = nonzero_places(operands[0]);
  const Shape strides = strides_of(shape);
  Shape coordinates;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (const int64_t place : places) coordinates.push_back(place / strides[axis] % shape[axis]);
  }
  return {tensor_from_integers(DType::I64, {std::ssize(shape), std::ssize(places)}, coordinates)};
}

ValueId lower_non_zero(Lowering& node) { return node.constant(node.decide({node[0]}, nonzero_coordinates)[0]); }

// The first operand and the axis to work along; without the attribute, the operand is flattened.
std::pair<ValueId, int64_t> operand_and_axis(Lowering& node) {
  if (node.has("axis")) return {node[0], node.axis(0)};
  return {node.reshape(node[0], {element_count(node.shape(node[0]))}), 0};
}

ValueId lower_compress(Lowering& node) {
  const auto [data, axis] = operand_and_axis(node);
  const int64_t length = std::min(node.shape_of_rank(node[1], 1)[0], node.shape(data)[axis]);
  const Tensors kept = node.decide({node.slice(node[1], 0, 0, length)}, [](const Tensors& flags) {
    return Tensors{index_vector(nonzero_places(flags[0]))};
  });
  return node.take(data, node.constant(kept[0]), axis);
}

// NaNs are equal, and above all else.
std::weak_ordering compare_elements(const Tensor& tensor, int64_t i, int64_t j) {
  if (tensor.dtype == DType::U64)
    return static_cast<uint64_t>(tensor.integer(i)) <=> static_cast<uint64_t>(tensor.integer(j));
  if (!is_float(tensor.dtype)) return tensor.integer(i) <=> tensor.integer(j);
  const double a = tensor.real(i);
  const double b = tensor.real(j);
  if (std::isnan(a) || std::isnan(b)) return static_cast<int>(std::isnan(a)) <=> static_cast<int>(std::isnan(b));
  return static_cast<int>(a > b) <=> static_cast<int>(a < b);
}

// Of the distinct slices: where each first comes, which of them each slice is, and how often each comes.
Tensors find_unique(const Tensor& tensor, int64_t axis, bool sorts) {
  const Rows rows = rows_of(tensor.shape, axis, axis + 1);
  const auto precedes = [&](int64_t a, int64_t b) {
    for (int64_t row = 0; row < rows.count(); ++row) {
      const int64_t start = row / rows.inner * rows.length * rows.inner + row % rows.inner;
      const std::weak_ordering order = compare_elements(tensor, start + a * rows.inner, start + b * rows.inner);
      if (std::is_neq(order)) return std::is_lt(order);
    }
    return false;
  };
  Shape order = range(0, rows.length);
  std::ranges::stable_sort(order, precedes);
  std::vector<Shape> groups;
  for (const int64_t slice : order) {
    if (groups.empty() || precedes(groups.back()[0], slice)) groups.emplace_back();
    groups.back().push_back(slice);
  }
  if (!sorts) std::ranges::sort(groups);
  Shape firsts;
  Shape counts;
  Shape inverse(rows.length);
  for (const Shape& group : groups) {
    for (const int64_t slice : group) inverse[slice] = std::ssize(firsts);
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  return {index_vector(firsts), index_vector(inverse), index_vector(counts)};
}

ValueId lower_unique(Lowering& node) {
  const auto [data, axis] = operand_and_axis(node);
  const Tensors found = node.decide({data}, [along = axis, sorts = node.flag("sorted", true)](const Tensors& operands) {
    return find_unique(operands[0], along, sorts);
  });
  for (int64_t i = 1; i <= 3; ++i) {
    if (node.wants(i)) node.set_output(i, node.constant(found[i - 1]));
  }
  return node.take(data, node.constant(found[0]), axis);
}

struct Box {
  float low[2];
  float high[2];

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box read_box(const Tensor& boxes, int64_t index, bool is_centred) {
  Box box{};
  for (int64_t axis = 0; axis < 2; ++axis) {
    const auto a = static_cast<float>(boxes.real(4 * index + axis));
    const auto b = static_cast<float>(boxes.real(4 * index + 2 + axis));
    box.low[axis] = is_centred ? a - b / 2 : std::min(a, b);
    box.high[axis] = is_centred ? a + b / 2 : std::max(a, b);
  }
  return box;
}

bool overlaps_more_than(const Box& a, const Box& b, float threshold) {
  float shared = 1;
  for (int axis = 0; axis < 2; ++axis)
    shared *= std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0F);
  return shared > 0 && shared / (a.area() + b.area() - shared) > threshold;
}

// The operands are the boxes, the scores, the most boxes of a class, and the thresholds of overlap and of score.
Tensor suppress(const Tensors& operands, bool is_centred) {
  const Tensor& scores = operands[1];
  const int64_t classes = scores.shape[1];
  const int64_t count = scores.shape[2];
  const auto overlap = static_cast<float>(operands[3].real(0));
  Shape picked;
  for (int64_t row = 0; count > 0 && row < scores.shape[0] * classes; ++row) {
    std::vector<std::pair<double, int64_t>> candidates;
    for (int64_t i = 0; i < count; ++i) {
      const double score = scores.real(row * count + i);
      if (operands.size() > 4 ? score > operands[4].real(0) : !std::isnan(score)) candidates.emplace_back(-score, i);
    }
    std::ranges::sort(candidates);
    std::vector<Box> kept;
    for (const auto& candidate : candidates) {
      if (std::ssize(kept) >= operands[2].integer(0)) break;
      const Box box = read_box(operands[0], row / classes * count + candidate.second, is_centred);
      if (std::ranges::any_of(kept, [&](const Box& other) { return overlaps_more_than(box, other, overlap); }))
        continue;
      kept.push_back(box);
      picked.insert(picked.end(), {row / classes, row % classes, candidate.second});
    }
  }
  return tensor_from_integers(DType::I64, {std::ssize(picked) / 3, 3}, picked);
}

ValueId lower_non_max_suppression(Lowering& node) {
  const Shape scores = node.shape_of_rank(node[1], 3);
  if (node.shape(node[0]) != Shape{scores[0], scores[2], 4})
    throw bad_input("boxes of {} do not fit scores of {}", format_shape(node.shape(node[0])), format_shape(scores));
  std::vector<ValueId> operands{node[0], node[1]};
  for (int64_t i = 2; i < (node.has(4) ? 5 : 4); ++i)
    operands.push_back(node.has(i) ? node.reshape(node[i], {}) : node.scalar(DType::I64, 0));
  return node.constant(node.decide(operands, [is_centred = node.flag("center_point_box")](const Tensors& tensors) {
    return Tensors{suppress(tensors, is_centred)};
  })[0]);
}

}  // namespace

std::vector<Operator> selection_operators() {
  return {
      {"Compress", 9, lower_compress, "Picks on the host"},
      {"NonMaxSuppression", 10, lower_non_max_suppression, "On the host"},
      {"NonZero", 9, lower_non_zero, "On the host"},
      {"Unique", 11, lower_unique, "Picks on the host"},
  };
}

}  // namespace wg
