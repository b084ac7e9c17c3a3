// The rules of each primitive. A model's bad operands end up here, so the messages are written for users.
#include <algorithm>

#include "engine/base/error.h"
#include "engine/graph/graph.h"

namespace wg {
namespace {

class Rules {
 public:
  Rules(const Graph& graph, const Value& value) : graph_(graph), value_(value) {}

  void operator()(const Input& /*input*/) const { require_operands(0); }

  void operator()(const Constant& constant) const {
    require_operands(0);
    const Tensor& tensor = constant.tensor;
    require(tensor.dtype == value_.dtype && tensor.shape == value_.shape &&
                std::ssize(tensor.bytes.span) == size_in_bytes(tensor.dtype, tensor.count()),
            "a constant must hold its type and shape");
  }

  void operator()(const Elementwise& elementwise) const {
    using enum ScalarOp;
    const ScalarOp op = elementwise.op;
    require_operands(arity_of(op));
    for (const ValueId id : value_.inputs) require(graph_[id].shape == value_.shape, "the shapes must be equal");
    if (op == Cast) return;
    const DType dtype = operand(0).dtype;
    if (op == Bitcast) return require(bits_of(dtype) == bits_of(value_.dtype), "the types must be of one width");
    if (op == Where) {
      require(dtype == DType::Bool, "the condition must be bool");
      return require_result_type_from(1);
    }
    if (op == Dequantize) {
      return require(is_float(value_.dtype) && operand(1).dtype == value_.dtype, "the scale must be a float");
    }
    require(op < Floor || op > IsInf || is_float(dtype), "the operand must be a float");
    require(op != Not || dtype == DType::Bool, "the operands must be bool");
    require(op < And || !is_float(dtype), "the operands must be bool or integers");
    const DType last = graph_[value_.inputs.back()].dtype;
    const bool is_test = op == IsNan || op == IsInf || (op >= Equal && op <= LessEqual);
    require(last == dtype || (is_narrow_float(dtype) && last == DType::F32), "the types must be equal");
    require(value_.dtype == (is_test ? DType::Bool : dtype), "the types must be equal");
  }

  void operator()(const View& view) const {
    require_operands(1);
    require_result_type_from(0);
    require(view.strides.size() == value_.shape.size(), "a view needs a stride for each axis");
    if (value_.count() == 0) return;
    // Doubles cannot overflow, and are exact for any index that is in bounds.
    auto lowest = static_cast<double>(view.offset);
    double highest = lowest;
    for (size_t axis = 0; axis < view.strides.size(); ++axis) {
      const double reach = static_cast<double>(view.strides[axis]) * static_cast<double>(value_.shape[axis] - 1);
      (reach < 0 ? lowest : highest) += reach;
    }
    require(lowest >= 0 && highest < static_cast<double>(operand(0).count()), "a view must stay inside its input");
  }

  void operator()(const Concat& concat) const {
    require_result_type_from(0);
    int64_t length = 0;
    for (const ValueId id : value_.inputs) {
      require_result_shape_off_axis(graph_[id].shape, concat.axis);
      length += graph_[id].shape[concat.axis];
    }
    require(!value_.inputs.empty() && length == value_.shape[concat.axis], "the parts must add up to the result");
  }

  void operator()(const Gather& gather) const {
    require_operands(2);
    require_indexing(gather.axis);
    require(operand(1).shape == value_.shape, "the result must have the indices' shape");
  }

  void operator()(const Scatter& scatter) const {
    require_operands(3);
    require_indexing(scatter.axis);
    require(operand(0).shape == value_.shape, "the result must have the data's shape");
    require(operand(2).shape == operand(1).shape && operand(2).dtype == value_.dtype,
            "the updates must have the indices' shape and the data's type");
  }

  void operator()(const Reduce& reduce) const {
    require_rows(reduce.rows, 1);
    if (reduce.kind < Reduce::Kind::ArgMin) return require_result_type_from(0);
    require(value_.dtype == DType::I64, "positions must be i64");
    require(reduce.rows.length > 0 || value_.count() == 0, "an empty axis has no extreme");
  }

  void operator()(const Scan& scan) const {
    require_rows(scan.rows, scan.rows.length);
    require_result_type_from(0);
  }

  void operator()(const TopK& top) const {
    require(top.k >= 0 && top.k <= top.rows.length, "k must be within the axis");
    require_rows(top.rows, top.k);
    require(value_.dtype == DType::I64, "positions must be i64");
  }

  void operator()(const Softmax& softmax) const { require_float_rows(softmax.rows); }
  void operator()(const Normalize& norm) const { require_float_rows(norm.rows); }

  void operator()(const MatMul& /*matmul*/) const {
    const int64_t rank = require_contraction(2);
    const Shape& left = operand(0).shape;
    const Shape& right = operand(1).shape;
    require(left[rank - 1] == right[rank - 2], "the inner sizes of a matmul must be equal");
    require_result_shape_off_axis(left, rank - 1);
    require_result_shape_off_axis(right, rank - 2);
  }

  void operator()(const Conv& conv) const {
    const size_t space_rank = require_contraction(3) - 2;
    require(conv.strides.size() == space_rank && conv.dilations.size() == space_rank &&
                conv.pads_begin.size() == space_rank,
            "a convolution needs a stride, a dilation and a pad for each spatial axis");
    require(conv.groups > 0 && std::ranges::min(conv.strides) > 0 && std::ranges::min(conv.dilations) > 0,
            "groups, strides and dilations must be positive");
    const Shape& image = operand(0).shape;
    const Shape& weights = operand(1).shape;
    const int64_t whole = conv.transposed ? image[1] : value_.shape[1];
    const int64_t split = conv.transposed ? value_.shape[1] : image[1];
    require(weights[0] == whole && whole % conv.groups == 0 && split % conv.groups == 0 &&
                weights[1] == split / conv.groups && image[0] == value_.shape[0],
            "the weights must match the channels and the groups");
  }

 private:
  const Value& operand(size_t index) const { return graph_[value_.inputs[index]]; }

  void require(bool holds, std::string_view rule) const {
    if (holds) return;
    std::string operands;
    for (const ValueId id : value_.inputs) {
      operands += fmt::format("{}{} {}", operands.empty() ? "; the operands are " : ", ", name_of(graph_[id].dtype),
                              format_shape(graph_[id].shape));
    }
    throw bad_input("{}{}", rule, operands);
  }

  void require_operands(int64_t count) const {
    require(std::ssize(value_.inputs) == count, "the number of operands is wrong");
  }

  void require_result_type_from(size_t first) const {
    for (size_t i = first; i < value_.inputs.size(); ++i) {
      require(operand(i).dtype == value_.dtype, "the types must be equal");
    }
  }

  void require_result_shape_off_axis(Shape shape, int64_t axis) const {
    require(shape.size() == value_.shape.size(), "the ranks must be equal");
    require(axis >= 0 && axis < std::ssize(shape), "the axis is out of range");
    shape[axis] = value_.shape[axis];
    require(shape == value_.shape, "the shapes must be equal on the other axes");
  }

  void require_indexing(int64_t axis) const {
    require(operand(0).dtype == value_.dtype, "the result must have the data's type");
    require(!is_float(operand(1).dtype) && operand(1).dtype != DType::Bool, "the indices must be integers");
    require_result_shape_off_axis(operand(0).shape, axis);
    require_result_shape_off_axis(operand(1).shape, axis);
    require(operand(0).shape[axis] > 0 || operand(1).count() == 0, "an empty axis cannot be indexed");
  }

  void require_rows(const Rows& rows, int64_t results_per_row) const {
    require_operands(1);
    require(element_count(Shape{rows.outer, rows.length, rows.inner}) == operand(0).count() &&
                rows.count() * results_per_row == value_.count(),
            "the rows must cover the operand and the result");
  }

  void require_float_rows(const Rows& rows) const {
    require_rows(rows, rows.length);
    require_result_type_from(0);
    require(is_float(value_.dtype), "the operand must be a float");
  }

  // Gives the rank.
  int64_t require_contraction(int64_t least_rank) const {
    require_operands(2);
    require_result_type_from(0);
    const int64_t rank = std::ssize(value_.shape);
    require(rank >= least_rank && std::ssize(operand(0).shape) == rank && std::ssize(operand(1).shape) == rank,
            "the ranks do not fit");
    return rank;
  }

  const Graph& graph_;
  const Value& value_;
};

bool all_below(const std::vector<int>& ids, int64_t end) {
  return std::ranges::all_of(ids, [&](int id) { return id >= 0 && id < end; });
}

}  // namespace

void validate_value(const Graph& graph, ValueId id) {
  const Value& value = graph[id];
  if (!all_below(value.inputs, id)) throw bad_input("an operand does not come before its use");
  // As many as NumPy and a capture take.
  constexpr size_t kMostAxes = 64;
  if (value.shape.size() > kMostAxes)
    throw bad_input("a tensor has {} axes, and the limit is {}", value.shape.size(), kMostAxes);
  element_count(value.shape);  // throws on an impossible shape
  std::visit(Rules(graph, value), value.primitive);
}

void validate(const Graph& graph) {
  if (!all_below(graph.inputs, graph.size()) || !all_below(graph.outputs, graph.size())) {
    throw bad_input("an input or output is not a value of the graph");
  }
  for (ValueId id = 0; id < graph.size(); ++id) {
    try {
      validate_value(graph, id);
      if (!all_below(graph[id].nodes, std::ssize(graph.nodes))) throw bad_input("its node is not in the graph");
    } catch (const Error& error) {
      throw bad_input("value %{} '{}': {}", id, graph[id].name, error.what());
    }
  }
}

}  // namespace wg
