#include "engine/check/reach.h"

#include <cmath>

#include "engine/plan/plan.h"
#include "engine/reference/numbers.h"

namespace wg {
namespace {

// NaNs where the flags are set, and ones elsewhere.
Tensor markers_of(const Flags& flags, const Shape& shape) {
  std::vector<double> markers(element_count(shape), 1);
  for (size_t i = 0; i < flags.size(); ++i) markers[i] = flags[i] ? NAN : 1;
  return tensor_from_reals(DType::F32, shape, markers);
}

// Whether each row has a flag, as [outer, inner].
Flags any_in_rows(const Flags& flags, const Rows& rows) {
  Flags any(rows.count());
  for (int64_t outer = 0, i = 0; outer < rows.outer && !flags.empty(); ++outer) {
    for (int64_t along = 0; along < rows.length; ++along) {
      for (int64_t inner = 0; inner < rows.inner; ++inner, ++i) {
        if (flags[i]) any[outer * rows.inner + inner] = true;
      }
    }
  }
  return any;
}

Flags reached_in_matmul(const MatmulSizes& sizes, const Flags& left, const Flags& right) {
  const Flags rows = any_in_rows(left, {sizes.batch * sizes.m, sizes.k, 1});
  const Flags columns = any_in_rows(right, {sizes.batch, sizes.k, sizes.n});
  return flag_where(sizes.batch * sizes.m * sizes.n, [&](int64_t i) {
    return rows[i / sizes.n] || columns[i / (sizes.m * sizes.n) * sizes.n + i % sizes.n];
  });
}

// The channels of a group all read the same places, so one stands for them.
Flags reached_from_image(const Graph& graph, const Value& value, const Flags& flags) {
  const int64_t groups = value.as<Conv>()->groups;
  Shape image = graph[value.inputs[0]].shape;
  Shape weights = graph[value.inputs[1]].shape;
  const Flags any = any_in_rows(flags, {image[0] * groups, image[1] / groups, rows_of(image, 1, 2).inner});
  Value single = value;
  single.shape[1] = image[1] = weights[0] = groups;
  weights[1] = 1;
  const Tensor marked = evaluate_conv(single, markers_of(any, image), markers_of({}, weights));
  const int64_t places = rows_of(value.shape, 1, 2).inner;
  const int64_t group_size = value.shape[1] / groups * places;
  return flag_where(value.count(),
                    [&](int64_t i) { return std::isnan(marked.real(i / group_size * places + i % places)); });
}

}  // namespace

Flags reached(const Graph& graph, const TensorMap& known, ValueId id, const FlagMap& flags) {
  const Value& value = graph[id];
  const auto flags_of = [&](size_t slot) -> const Flags& {
    static const Flags kNone;
    const auto found = flags.find(value.inputs[slot]);
    return found == flags.end() ? kNone : found->second;
  };
  const size_t arity = value.inputs.size();
  std::vector<const Flags*> flagged;
  for (size_t slot = 0; slot < arity; ++slot) {
    if (!flags_of(slot).empty()) flagged.push_back(&flags_of(slot));
  }
  if (!is_float(value.dtype) || flagged.empty()) return {};
  if (is_reshape(graph, value)) return flags_of(0);
  if (value.is<Elementwise>() && !value.is(ScalarOp::Where)) {
    return flag_where(value.count(), [&](int64_t i) {
      return std::ranges::any_of(flagged, [&](const Flags* operand) { return (*operand)[i]; });
    });
  }
  if (const Rows* rows = whole_rows(value)) {
    const Flags any = any_in_rows(flags_of(0), *rows);
    return flag_where(value.count(),
                      [&](int64_t i) { return any[i / (rows->length * rows->inner) * rows->inner + i % rows->inner]; });
  }
  if (value.is<MatMul>()) return reached_in_matmul(matmul_sizes(graph, value), flags_of(0), flags_of(1));
  if (value.is<Conv>() && flags_of(1).empty()) return reached_from_image(graph, value, flags_of(0));
  // Every other primitive keeps a NaN, so running it on NaNs and ones shows where they go.
  std::vector<Tensor> operands;
  for (size_t slot = 0; slot < arity; ++slot) {
    const Value& operand = graph[value.inputs[slot]];
    operands.push_back(is_float(operand.dtype) ? markers_of(flags_of(slot), operand.shape)
                                               : evaluate(graph, known, {value.inputs[slot]})[0]);
  }
  const Tensor marked = evaluate_value(graph, id, operands);
  return flag_where(marked.count(), [&](int64_t i) { return std::isnan(marked.real(i)); });
}

bool is_all_reached(const Graph& graph, const TensorMap& known, FlagMap flags, ValueId result,
                    const Flags& result_flags) {
  for (const ValueId id : steps_between(graph, known, result)) flags[id] = reached(graph, known, id, flags);
  const Flags& found = flags[result];
  return flag_where(std::ssize(result_flags), [&](int64_t i) { return result_flags[i] && !is_set(found, i); }).empty();
}

}  // namespace wg
