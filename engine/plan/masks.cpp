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

const Tensor* known_tensor(const Graph& graph, const TensorMap& inputs, ValueId id) {
  if (const auto* constant = graph[id].as<Constant>()) return &constant->tensor;
  const auto found = inputs.find(id);
  return found == inputs.end() ? nullptr : &found->second;
}

// Those of a tensor that holds nothing but infinities and zeros. Only a constant's may be positive.
Infinities masking_infinities(const Tensor& tensor, bool is_constant) {
  Infinities found;
  for (int64_t i = 0, count = is_float(tensor.dtype) ? tensor.count() : 0; i < count; ++i) {
    const double x = tensor.real(i);
    if (x != 0 && !std::isinf(x)) return {};
    found.negative |= x < 0;
    found.positive |= x > 0 && is_constant;
  }
  return found;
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

std::vector<bool> mask_values(const Graph& graph, const TensorMap& inputs) {
  std::vector<bool> masks = values_before_softmax(graph);
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    if (!masks[id] || value.is(ScalarOp::Log)) continue;
    if (value.inputs.empty()) {
      const Tensor* known = known_tensor(graph, inputs, id);
      masks[id] = known == nullptr || holds_huge_value(*known);
    } else {
      masks[id] = passes_masks(value) && std::ranges::any_of(value.inputs, [&](ValueId input) { return masks[input]; });
    }
  }
  return masks;
}

std::vector<Infinities> intended_infinities(const Graph& graph, const TensorMap& inputs) {
  using enum ScalarOp;
  const std::vector<bool> masks = mask_values(graph, inputs);
  // An infinity that only Min and Max read is the lack of a bound.
  std::vector<bool> is_bound(graph.size(), true);
  for (ValueId id = graph.size(); id-- > 0;) {
    const Value& value = graph[id];
    for (const ValueId input : value.inputs)
      is_bound[input] = is_bound[input] && (value.is(Min) || value.is(Max) || (value.is<View>() && is_bound[id]));
  }
  std::vector<Infinities> intended(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    if (const Tensor* known = known_tensor(graph, inputs, id))
      intended[id] = value.is<Constant>() && is_bound[id] ? Infinities{true, true}
                                                          : masking_infinities(*known, value.is<Constant>());
    const auto* softmax = value.as<Softmax>();
    if (softmax != nullptr && softmax->log) intended[id].negative = masks[value.inputs[0]];
    if (!is_move(value) && !value.is(Cast) && !value.is(Neg) && !value.is(Add) && !value.is(Sub)) continue;
    for (size_t slot = 0; slot < value.inputs.size(); ++slot) {
      const Infinities& from = intended[value.inputs[slot]];
      const bool flips = value.is(Neg) || (value.is(Sub) && slot == 1);
      intended[id].negative |= flips ? from.positive : from.negative;
      intended[id].positive |= flips ? from.negative : from.positive;
    }
  }
  for (ValueId id = 0; id < graph.size(); ++id) intended[id].negative |= masks[id];
  return intended;
}

}  // namespace wg
