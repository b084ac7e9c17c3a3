#include "capture/analysis/search.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "capture/analysis/time/totals.h"

namespace wg::capture {

std::optional<TensorUse> origin_of(const Reader& reader, Id tensor) {
  std::optional<TensorUse> origin;
  for (const TensorUse& use : reader.uses(tensor)) {
    if (!origin || use.written) origin = use;
  }
  return origin;
}

std::vector<SearchHit> search_names(const Reader& reader, std::string_view text, size_t limit) {
  std::vector<SearchHit> hits;
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  const auto offer = [&](std::string_view kind, const std::string& name, Id launch, std::optional<int64_t> slot = {}) {
    if (hits.size() < limit &&
        std::search(name.begin(), name.end(), text.begin(), text.end(), same_letter) != name.end()) {
      hits.push_back({kind, name, launch, slot});
    }
  };

  std::set<std::string_view> seen_tensors;
  for (const PlannedTensor& tensor : reader.tensors()) seen_tensors.insert(tensor.name);
  std::vector<std::pair<const std::string*, Id>> fused;
  std::vector<bool> seen_groups(reader.groups().size() + 1);
  std::vector<bool> seen_kernels(reader.kernels().size() + 1);
  std::set<Id> seen_buffers;
  for (const Launch& launch : reader.launches()) {
    const Group& group = reader.group(launch.group);
    if (!seen_groups[group.id]) {
      offer("group", group.name, launch.id);
      for (Id node : group.nodes) {
        if (reader.node(node).name != group.name) offer("node", reader.node(node).name, launch.id);
        for (const std::string& output : reader.node(node).outputs) {
          if (seen_tensors.insert(output).second) fused.emplace_back(&output, launch.id);
        }
      }
    }
    if (!seen_kernels[launch.kernel]) {
      const size_t before = hits.size();
      offer("kernel", reader.kernel(launch.kernel).name, launch.id);
      if (hits.size() == before) offer("kernel", short_kernel_name(reader, launch), launch.id);
      if (hits.size() > before) hits.back().name = short_kernel_name(reader, launch);
    }
    for (const Binding& binding : reader.bindings(launch)) {
      if (binding.tensor != 0) continue;
      if (!seen_kernels[launch.kernel] && !binding.name.empty())
        offer("binding", binding.name, launch.id, binding.slot);
      if (binding.buffer != 0 && seen_buffers.insert(binding.buffer).second)
        offer("buffer", reader.buffer(binding.buffer).name, launch.id, binding.slot);
    }
    seen_groups[group.id] = true;
    seen_kernels[launch.kernel] = true;
  }
  for (const PlannedTensor& tensor : reader.tensors()) {
    if (const auto origin = origin_of(reader, tensor.id)) offer("tensor", tensor.name, origin->launch, origin->slot);
  }
  for (const auto& [name, launch] : fused) offer("fused", *name, launch);
  return hits;
}

}  // namespace wg::capture
