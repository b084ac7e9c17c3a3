#include "engine/check/fp16_rules.h"

#include <set>

#include "engine/check/steps.h"
#include "engine/plan/plan.h"
#include "engine/plan/rewrites.h"

namespace wg {
namespace {

std::string op_of(const Graph& graph, const Value& value) {
  return value.nodes.empty() ? "" : graph.nodes[value.nodes.back()].op;
}

bool starts_count(const Graph& graph, const Value& value) {
  if (op_of(graph, value) == "Range") return true;
  if (!value.is(ScalarOp::Cast)) return false;
  const Value& source = graph[under_views(graph, value.inputs[0])];
  return !is_float(source.dtype) && bits_of(source.dtype) >= 32 && !source.is<MatMul>() && !source.is<Conv>();
}

}  // namespace

std::vector<bool> counting_nodes(const Graph& graph) {
  const std::vector<bool> live = live_values(graph);
  std::vector<bool> nodes(graph.nodes.size());
  std::vector<bool> counts(graph.size());
  std::vector<bool> holds_data(graph.size());  // floats that follow from an input and are no count
  std::vector<bool> varies(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    const auto any_input = [&](const std::vector<bool>& holds) {
      return std::ranges::any_of(value.inputs, [&](ValueId input) { return holds[input]; });
    };
    const bool is_pointwise = value.is<Elementwise>() || value.is<View>() || value.is<Concat>() ||
                              (value.is<MatMul>() && matmul_sizes(graph, value).k == 1);
    const bool is_counting =
        starts_count(graph, value) || (is_pointwise && any_input(counts) && !any_input(holds_data));
    varies[id] = value.is<Input>() || any_input(varies);
    counts[id] = is_counting && is_float(value.dtype) && !value.is(ScalarOp::Sin) && !value.is(ScalarOp::Cos);
    holds_data[id] = varies[id] && is_float(value.dtype) && !counts[id];
    if (value.nodes.empty() || value.name.empty()) continue;
    // What no output needs has only served to work a shape out.
    if (is_counting || (!live[id] && !varies[id])) nodes[value.nodes.back()] = true;
  }
  return nodes;
}

std::vector<bool> values_without_headroom(const Graph& graph, const std::vector<double>& magnitudes) {
  constexpr double kLarge = 64;
  std::map<std::string, const Value*> tensors;
  for (const Value& value : graph.values) tensors[value.name] = &value;
  // Two steps are the same if they and their operands have the same operators and shapes.
  const auto step_of = [&](const Value& value) {
    std::vector<std::pair<std::string, Shape>> step{{op_of(graph, value), value.shape}};
    for (const std::string& name : graph.nodes[value.nodes.back()].inputs) {
      if (const auto found = tensors.find(name); found != tensors.end() && !name.empty())
        step.emplace_back(op_of(graph, *found->second), found->second->shape);
    }
    return step;
  };
  const auto is_large = [&](ValueId id) {
    return magnitudes[id] > kLarge && !graph[id].inputs.empty() && !graph[id].nodes.empty();
  };
  std::set<std::vector<std::pair<std::string, Shape>>> overflowing;
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (is_large(id) && overflows(DType::F16, magnitudes[id])) overflowing.insert(step_of(graph[id]));
  }
  std::vector<bool> lacking(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id)
    lacking[id] =
        is_large(id) && (magnitudes[id] > largest_of(DType::F16) / 2 || overflowing.contains(step_of(graph[id])));
  return lacking;
}

}  // namespace wg
