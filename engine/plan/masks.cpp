#include "engine/plan/masks.h"

#include <algorithm>
#include <cmath>

#include "engine/plan/rewrites.h"

namespace wg {
namespace {

bool is_move(const Value& value) {
  return value.is<View>() || value.is<Concat>() || value.is<Gather>() || value.is<Scatter>() ||
         value.is(ScalarOp::Where);
}

// The primitive, or the exp(x - max) of one that is spelled out.
bool is_softmax(const Graph& graph, const Value& value) {
  if (!value.is(ScalarOp::Exp)) return value.is<Softmax>();
  const Value& shifted = graph[under_views(graph, value.inputs[0])];
  if (!shifted.is(ScalarOp::Sub)) return false;
  const auto* reduce = graph[under_views(graph, shifted.inputs[1])].as<Reduce>();
  return reduce != nullptr && reduce->kind == Reduce::Kind::Max;
}

bool passes_masks(const Value& value) {
  using enum ScalarOp;
  if (!is_float(value.dtype)) return false;
  if (is_move(value)) return true;
  return std::ranges::any_of(std::initializer_list<ScalarOp>{Cast, Neg, Add, Sub, Mul, Div, Min, Max},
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
    if (!is_softmax(graph, graph[id]) && !(before[id] && passes_masks(graph[id]))) continue;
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

std::vector<Infinities> intended_infinities(const Graph& graph) {
  using enum ScalarOp;
  std::vector<Infinities> intended(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    if (const auto number = uniform_value(graph, id)) intended[id] = {*number == -INFINITY, *number == INFINITY};
    if (!is_move(value) && !value.is(Cast) && !value.is(Neg) && !value.is(Add) && !value.is(Sub)) continue;
    for (size_t slot = 0; slot < value.inputs.size(); ++slot) {
      const Infinities& from = intended[value.inputs[slot]];
      const bool flips = value.is(Neg) || (value.is(Sub) && slot == 1);
      intended[id].negative |= flips ? from.positive : from.negative;
      intended[id].positive |= flips ? from.negative : from.positive;
    }
  }
  const std::vector<bool> masks = mask_values(graph);
  for (ValueId id = 0; id < graph.size(); ++id) intended[id].negative |= masks[id];
  return intended;
}

}  // namespace wg
