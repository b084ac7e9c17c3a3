#include "engine/onnx/bad_decisions.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/onnx/lowering.h"
#include "engine/reference/reference.h"
#include "engine/tensor/stats.h"

namespace wg {
namespace {

std::string describe_bad_numbers(const Value& value, const Tensor& tensor, bool is_narrow) {
  const TensorStats stats = compute_stats(tensor);
  if (stats.nan_count > 0) return "a NaN";
  if (stats.inf_count > 0) return "an infinity";
  const double magnitude = std::max(-stats.min, stats.max);
  const bool overflows =
      is_narrow && !value.name.empty() && !value.inputs.empty() && magnitude > largest_of(DType::F16);
  return overflows ? fmt::format("{:g}, too large for fp16", magnitude) : "";
}

}  // namespace

std::string describe_bad_decision(const Model& model, bool is_narrow) {
  const Graph& graph = model.graph;
  std::vector<int> reads(graph.size());
  for (const Decision& decision : model.decisions) {
    for (const ValueId id : decision.operands) ++reads[id];
  }
  for (ValueId id = graph.size(); id-- > 0;) {
    if (reads[id] == 0) continue;
    if (!graph[id].inputs.empty() && graph[id].count() > kTableLimit) return "";
    for (const ValueId input : graph[id].inputs) ++reads[input];
  }
  // A float that is finite again ends a cause, as a softmax ends its mask. An integer hands it on.
  std::vector<std::string> causes(graph.size());
  TensorMap live = model.inputs;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    if (reads[id] == 0) continue;
    std::vector<Tensor> operands;
    for (const ValueId input : value.inputs) {
      operands.push_back(live.at(input));
      if (causes[id].empty()) causes[id] = causes[input];
      if (--reads[input] == 0) live.erase(input);
    }
    if (!value.is<Input>()) live[id] = evaluate_value(graph, id, operands);
    if (!is_float(value.dtype) || !live.contains(id)) continue;
    live[id] = convert(live[id], value.name.empty() && is_narrow_float(value.dtype) ? DType::F32 : value.dtype);
    const std::string numbers = describe_bad_numbers(value, live[id], is_narrow);
    if (numbers.empty() && !causes[id].ends_with("fp16")) causes[id].clear();
    if (numbers.empty() || !causes[id].empty()) continue;
    causes[id] = value.nodes.empty() ? fmt::format("'{}' holds {}", value.name, numbers)
                                     : fmt::format("node '{}' gives {}", graph.nodes[value.nodes.back()].name, numbers);
  }
  for (const Decision& decision : model.decisions) {
    for (const ValueId id : decision.operands) {
      if (!causes[id].empty()) return fmt::format("Earlier, {}, and that decides a shape", causes[id]);
    }
  }
  return "";
}

}  // namespace wg
