#include "engine/check/drift.h"

#include "engine/reference/reference.h"

namespace wg {

ModelReference::ModelReference(const Graph& graph, TensorMap inputs, const std::set<std::string>& names)
    : graph_(graph), reads_(graph.size()), live_(std::move(inputs)) {
  for (ValueId id = graph.size(); id-- > 0;) {
    if (names.contains(graph[id].name) && wanted_.emplace(graph[id].name, id).second) ++reads_[id];
    if (reads_[id] == 0) continue;
    for (const ValueId input : graph[id].inputs) ++reads_[input];
  }
}

std::optional<Tensor> ModelReference::take(const std::string& name) {
  const auto entry = wanted_.extract(name);
  if (entry.empty()) return std::nullopt;
  for (; next_ <= entry.mapped(); ++next_) {
    if (reads_[next_] == 0 || live_.contains(next_)) continue;
    std::vector<Tensor> operands;
    for (const ValueId input : graph_[next_].inputs) {
      operands.push_back(live_.at(input));
      release(input);
    }
    live_[next_] = evaluate_value(graph_, next_, operands);
  }
  Tensor tensor = live_.at(entry.mapped());
  release(entry.mapped());
  return tensor;
}

void ModelReference::release(ValueId id) {
  if (--reads_[id] == 0) live_.erase(id);
}

}  // namespace wg
