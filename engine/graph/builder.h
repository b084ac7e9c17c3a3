// Appends values to a graph, working out their shapes. Every value is validated, so bad operands throw.
#pragma once

#include "engine/graph/graph.h"

namespace wg {

// Axes here are never negative.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  // The nodes that values added from now on come from.
  void set_nodes(std::vector<NodeId> nodes) { nodes_ = std::move(nodes); }
  Shape shape(ValueId id) const { return graph_[id].shape; }
  DType dtype(ValueId id) const { return graph_[id].dtype; }
  int64_t rank(ValueId id) const { return std::ssize(graph_[id].shape); }

  ValueId add(Primitive primitive, std::vector<ValueId> inputs, DType dtype, Shape shape);
  ValueId input(std::string name, DType dtype, Shape shape);
  ValueId constant(Tensor tensor);
  ValueId scalar(DType dtype, double value);

  // Broadcasts the operands as NumPy does.
  ValueId apply(ScalarOp op, std::vector<ValueId> operands);
  // `id op operand` in the type of `id`, which if narrow does not round the operand: that is taken as f32.
  ValueId apply_unrounded(ScalarOp op, ValueId id, ValueId operand);

  // These return `id` itself when they would change nothing.
  ValueId cast(ValueId id, DType dtype);
  ValueId reshape(ValueId id, Shape shape);
  ValueId transpose(ValueId id, const Shape& permutation);
  ValueId broadcast(ValueId id, Shape shape);
  ValueId slice(ValueId id, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
  ValueId pad(ValueId id, int64_t axis, int64_t before, int64_t after, ValueId fill);

  // Leaves empty inputs out.
  ValueId concat(std::vector<ValueId> inputs, int64_t axis);
  // ONNX's Gather: the axis is replaced by the indices' shape.
  ValueId take(ValueId data, ValueId indices, int64_t axis);
  ValueId reduce(Reduce::Kind kind, ValueId id, Shape axes, bool keep_axes);
  // NumPy's matmul. With a matrix on the right, the left's batch axes are folded into its rows.
  ValueId matmul(ValueId left, ValueId right);

 private:
  ValueId elementwise(ScalarOp op, std::vector<ValueId> operands);

  Graph& graph_;
  std::vector<NodeId> nodes_;
};

}  // namespace wg
