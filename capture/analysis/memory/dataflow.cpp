#include "capture/analysis/memory/dataflow.h"

#include <algorithm>
#include <map>

namespace wg::capture {

Dataflow find_dataflow(const Reader& reader, const Timing& timing) {
  Dataflow flow;
  std::map<Id, size_t> holders;  // By tensor, the vertex that last wrote it.
  for (const GroupTiming& group : timing.groups) {
    Dataflow::Vertex vertex{.group = group.group, .launch = timing.steps[group.steps.back()].launch};
    std::map<size_t, Id> sources;
    std::vector<Id> written;
    for (const size_t step : group.steps) {
      const Launch& launch = reader.launch(timing.steps[step].launch);
      for (const Binding& binding : reader.bindings(launch)) {
        if (binding.tensor == 0) continue;
        if (binding.written) {
          written.push_back(binding.tensor);
          vertex = {group.group, binding.tensor, launch.id, binding.slot};
          continue;
        }
        if (reader.tensor(binding.tensor).kind == "input" &&
            holders.try_emplace(binding.tensor, flow.vertices.size()).second) {
          flow.vertices.push_back({0, binding.tensor, launch.id, binding.slot});
        }
        if (const auto holder = holders.find(binding.tensor); holder != holders.end())
          sources.try_emplace(holder->second, binding.tensor);
      }
    }
    const size_t place = flow.vertices.size();
    flow.vertices.push_back(vertex);
    for (const auto& [from, tensor] : sources) flow.edges.push_back({from, place, tensor});
    for (const Id tensor : written) holders[tensor] = place;
    if (vertex.tensor != 0 && reader.tensor(vertex.tensor).kind == "output") {
      flow.edges.push_back({place, flow.vertices.size(), vertex.tensor});
      flow.vertices.push_back({0, vertex.tensor, vertex.launch, vertex.slot});
    }
  }
  return holders.empty() ? Dataflow{} : flow;
}

}  // namespace wg::capture
