#include "engine/plan/masks.h"

#include <algorithm>

namespace wg {
namespace {

bool passes_masks(const Value& value) {
  using enum ScalarOp;
  if (!is_float(value.dtype)) return false;
  if (value.is<View>() || value.is<Concat>() || value.is<Gather>() || value.is<Scatter>()) return true;
  return std::ranges::any_of(std::initializer_list<ScalarOp>{Cast, Neg, Add, Sub, Mul, Div, Min, Max, Where},
                             [&](ScalarOp op) { return value.is(op); });
}

bool holds_huge_value(const Tensor& tensor) {
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    if (std::abs(tensor.real(i)) >= largest_of(DType::F16)) return true;
  }
  return false;
}

}  // namespace

std::vector<bool> values_before_softmax(const Graph& graph) {
  std::vector<bool> before(graph.size());
  for (ValueId id = graph.size(); id-- > 0;) {
    if (!graph[id].is<Softmax>() && !(before[id] && passes_masks(graph[id]))) continue;
    for (const ValueId input : graph[id].inputs) before[input] = is_float(graph[input].dtype);
  }
  return before;
}

std::vector<bool> mask_values(const Graph& graph) {
  std::vector<bool> masks = values_before_softmax(graph);
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    if (!masks[id] || value.is<Input>() || value.is(ScalarOp::Log)) continue;
    masks[id] =
        value.is<Constant>()
            ? holds_huge_value(value.as<Constant>()->tensor)
            : passes_masks(value) && std::ranges::any_of(value.inputs, [&](ValueId input) { return masks[input]; });
  }
  return masks;
}

}  // namespace wg
