#include "engine/graph/builder.h"

#include <algorithm>
#include <numeric>

#include "engine/base/error.h"

namespace wg {
namespace {

Shape common_shape(const Shape& left, const Shape& right) {
  const bool left_longer = left.size() >= right.size();
  Shape result = left_longer ? left : right;
  const Shape& shorter = left_longer ? right : left;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = result[result.size() - shorter.size() + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) {
      throw bad_input("the shapes {} and {} do not broadcast", format_shape(left), format_shape(right));
    }
  }
  return result;
}

Shape all_axes(int64_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void require_axis(const Shape& shape, int64_t axis) {
  if (axis < 0 || axis >= std::ssize(shape)) throw bad_input("the shape {} has no axis {}", format_shape(shape), axis);
}

Shape with_matrix(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

}  // namespace

ValueId Builder::add(Primitive primitive, std::vector<ValueId> inputs, DType dtype, Shape shape) {
  graph_.values.push_back({std::move(primitive), std::move(inputs), dtype, std::move(shape), {}, nodes_});
  try {
    validate_value(graph_, graph_.size() - 1);
  } catch (const Error&) {
    graph_.values.pop_back();
    throw;
  }
  return graph_.size() - 1;
}

ValueId Builder::input(std::string name, DType dtype, Shape shape) {
  const ValueId id = add(Input{}, {}, dtype, std::move(shape));
  graph_.values[id].name = std::move(name);
  graph_.inputs.push_back(id);
  return id;
}

ValueId Builder::constant(Tensor tensor) {
  const DType type = tensor.dtype;
  Shape sizes = tensor.shape;
  return add(Constant{std::move(tensor)}, {}, type, std::move(sizes));
}

ValueId Builder::scalar(DType dtype, double value) { return constant(tensor_from_reals(dtype, {}, {value})); }

ValueId Builder::apply(ScalarOp op, std::vector<ValueId> operands) {
  if (operands.size() == 2 && is_narrow_float(dtype(operands[0])) && dtype(operands[1]) == DType::F32)
    throw bad_input("the types must be equal; the operands are {} and f32", name_of(dtype(operands[0])));
  return elementwise(op, std::move(operands));
}

ValueId Builder::apply_unrounded(ScalarOp op, ValueId id, ValueId operand) {
  const bool casts = dtype(operand) != dtype(id);
  return elementwise(op, {id, casts ? cast(operand, is_narrow_float(dtype(id)) ? DType::F32 : dtype(id)) : operand});
}

ValueId Builder::elementwise(ScalarOp op, std::vector<ValueId> operands) {
  using enum ScalarOp;
  if (std::ssize(operands) != arity_of(op)) {
    throw bad_input("{} takes {} operands, not {}", name_of(op), arity_of(op), operands.size());
  }
  Shape result;
  for (const ValueId id : operands) result = common_shape(result, graph_[id].shape);
  for (ValueId& id : operands) id = broadcast(id, result);
  const bool is_test = op == IsNan || op == IsInf || op == Equal || op == Less || op == LessEqual;
  const DType type = is_test ? DType::Bool : dtype(operands[op == Where || op == Dequantize ? 1 : 0]);
  return add(Elementwise{op}, std::move(operands), type, std::move(result));
}

ValueId Builder::cast(ValueId id, DType dtype) {
  return graph_[id].dtype == dtype ? id : add(Elementwise{ScalarOp::Cast}, {id}, dtype, shape(id));
}

ValueId Builder::reshape(ValueId id, Shape shape) {
  if (graph_[id].shape == shape) return id;
  if (element_count(shape) != graph_[id].count()) {
    throw bad_input("cannot reshape {} to {}", format_shape(graph_[id].shape), format_shape(shape));
  }
  View view{0, strides_of(shape)};
  return add(std::move(view), {id}, dtype(id), std::move(shape));
}

ValueId Builder::transpose(ValueId id, const Shape& permutation) {
  const Shape identity = all_axes(rank(id));
  if (permutation == identity) return id;
  const Shape from = shape(id);
  if (!std::ranges::is_permutation(permutation, identity)) {
    throw bad_input("the permutation does not name each axis of {} once", format_shape(from));
  }
  const Shape dense = strides_of(from);
  View view;
  Shape result;
  for (const int64_t axis : permutation) {
    view.strides.push_back(dense[axis]);
    result.push_back(from[axis]);
  }
  return add(std::move(view), {id}, dtype(id), std::move(result));
}

ValueId Builder::broadcast(ValueId id, Shape shape) {
  const Shape from = graph_[id].shape;
  if (from == shape) return id;
  if (common_shape(from, shape) != shape) {
    throw bad_input("cannot broadcast {} to {}", format_shape(from), format_shape(shape));
  }
  const Shape dense = strides_of(from);
  View view{0, Shape(shape.size() - from.size(), 0)};
  for (size_t axis = 0; axis < from.size(); ++axis) view.strides.push_back(from[axis] == 1 ? 0 : dense[axis]);
  return add(std::move(view), {id}, dtype(id), std::move(shape));
}

ValueId Builder::slice(ValueId id, int64_t axis, int64_t start, int64_t count, int64_t step) {
  Shape result = shape(id);
  require_axis(result, axis);
  if (count <= 1) step = 1;
  if (count == 0) start = 0;
  if (start == 0 && count == result[axis] && step == 1) return id;
  const double last = static_cast<double>(start) + static_cast<double>(count - 1) * static_cast<double>(step);
  if (count != 0 && (start < 0 || start >= result[axis] || last < 0 || last >= static_cast<double>(result[axis]))) {
    throw bad_input("a slice of {} from {} does not fit axis {} of {}", count, start, axis, format_shape(result));
  }
  View view{0, strides_of(result)};
  view.offset = start * view.strides[axis];
  view.strides[axis] *= step;
  result[axis] = count;
  return add(std::move(view), {id}, dtype(id), std::move(result));
}

ValueId Builder::pad(ValueId id, int64_t axis, int64_t before, int64_t after, ValueId fill) {
  Shape margin = shape(id);
  require_axis(margin, axis);
  const auto margin_of = [&](int64_t length) {
    margin[axis] = length;
    return broadcast(fill, margin);
  };
  std::vector<ValueId> parts{id};
  if (before != 0) parts.insert(parts.begin(), margin_of(before));
  if (after != 0) parts.push_back(margin_of(after));
  return concat(std::move(parts), axis);
}

ValueId Builder::concat(std::vector<ValueId> inputs, int64_t axis) {
  if (inputs.empty()) throw bad_input("there is nothing to concatenate");
  const auto is_empty = [&](ValueId id) { return graph_[id].count() == 0; };
  if (!std::ranges::all_of(inputs, is_empty)) std::erase_if(inputs, is_empty);
  int64_t length = 0;
  for (const ValueId id : inputs) {
    require_axis(graph_[id].shape, axis);
    length += graph_[id].shape[axis];
  }
  const ValueId first = inputs[0];
  if (inputs.size() == 1) return first;
  Shape result = shape(first);
  result[axis] = length;
  if (element_count(result) == 0) return constant(tensor_from_bytes(dtype(first), result, {}));
  return add(Concat{axis}, std::move(inputs), dtype(first), std::move(result));
}

ValueId Builder::take(ValueId data, ValueId indices, int64_t axis) {
  const Shape from = shape(data);
  require_axis(from, axis);
  // The indices are flattened onto the axis, so that the data is read as it is, however large.
  const Shape index_shape = shape(indices);
  Shape gathered = from;
  gathered[axis] = element_count(index_shape);
  View spread{0, Shape(from.size(), 0)};
  spread.strides[axis] = 1;
  if (from.size() != 1 || index_shape != gathered)
    indices = add(std::move(spread), {indices}, dtype(indices), gathered);

  Shape result = from;
  result.insert(result.erase(result.begin() + axis), index_shape.begin(), index_shape.end());
  return reshape(add(Gather{axis}, {data, indices}, dtype(data), gathered), std::move(result));
}

ValueId Builder::reduce(Reduce::Kind kind, ValueId id, Shape axes, bool keep_axes) {
  const Shape from = shape(id);
  for (const int64_t axis : axes) require_axis(from, axis);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());

  Shape result;
  Shape order;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    const bool reduced = std::ranges::binary_search(axes, axis);
    if (!reduced) order.push_back(axis);
    if (!reduced || keep_axes) result.push_back(reduced ? 1 : from[axis]);
  }
  int64_t first = std::ssize(order);
  if (!axes.empty() && axes.back() - axes.front() + 1 == std::ssize(axes)) {
    first = axes.front();
  } else {
    order.insert(order.end(), axes.begin(), axes.end());
    id = transpose(id, order);
  }
  const Rows rows = rows_of(shape(id), first, first + std::ssize(axes));
  return add(Reduce{kind, rows}, {id}, kind >= Reduce::Kind::ArgMin ? DType::I64 : dtype(id), std::move(result));
}

ValueId Builder::matmul(ValueId left, ValueId right) {
  const Shape a = shape(left);
  const Shape b = shape(right);
  if (a.empty() || b.empty() || a.back() != b[b.size() == 1 ? 0 : b.size() - 2]) {
    throw bad_input("cannot multiply the matrices {} and {}", format_shape(a), format_shape(b));
  }
  const int64_t depth = a.back();
  const int64_t columns = b.size() == 1 ? 1 : b.back();
  Shape result(a.begin(), a.end() - 1);
  if (b.size() <= 2) {
    const int64_t rows = element_count(result);
    if (b.size() == 2) result.push_back(columns);
    return reshape(
        add(MatMul{}, {reshape(left, {rows, depth}), reshape(right, {depth, columns})}, dtype(left), {rows, columns}),
        std::move(result));
  }
  const int64_t rows = result.empty() ? 1 : result.back();
  if (!result.empty()) result.pop_back();
  const Shape batch = common_shape(result, Shape(b.begin(), b.end() - 2));
  result = with_matrix(batch, rows, columns);
  const ValueId product =
      add(MatMul{},
          {broadcast(left, with_matrix(batch, rows, depth)), broadcast(right, with_matrix(batch, depth, columns))},
          dtype(left), result);
  if (a.size() == 1) result.erase(result.end() - 2);
  return reshape(product, std::move(result));
}

}  // namespace wg
