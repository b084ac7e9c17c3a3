#include "capture/analysis/memory/buffer_use.h"

#include <algorithm>
#include <map>

namespace wg::capture {

std::vector<BufferUse> list_buffer_use(const Reader& reader) {
  std::map<Id, std::vector<Id>> tensors;  // By buffer.
  for (const PlannedTensor& tensor : reader.tensors()) {
    if (tensor.buffer != 0) tensors[tensor.buffer].push_back(tensor.id);
  }
  std::vector<BufferUse> uses;
  for (auto& [buffer, ids] : tensors) uses.push_back({buffer, std::move(ids)});

  for (BufferUse& use : uses) {
    // Within a step, births come before deaths, since a tensor is still live at its last step.
    std::map<std::pair<int64_t, bool>, int64_t> changes;
    for (Id id : use.tensors) {
      const PlannedTensor& tensor = reader.tensor(id);
      use.total_bytes += tensor.size;
      changes[{tensor.first_step, false}] += tensor.size;
      changes[{tensor.last_step, true}] -= tensor.size;
    }
    int64_t live_bytes = 0;
    for (const auto& [when, change] : changes) {
      live_bytes += change;
      if (live_bytes <= use.peak_bytes) continue;
      use.peak_bytes = live_bytes;
      use.peak_step = when.first;
    }
  }
  std::ranges::stable_sort(uses, std::greater(), [](const BufferUse& use) { return use.total_bytes - use.peak_bytes; });
  return uses;
}

}  // namespace wg::capture
