#include "capture/analysis/memory/sweep.h"

#include <algorithm>
#include <queue>

#include "engine/base/error.h"

namespace wg::capture {
namespace {

struct EndsLater {
  bool operator()(const Allocation& one, const Allocation& other) const { return one.end_ns > other.end_ns; }
};

struct LiveAllocations {
  std::priority_queue<Allocation, std::vector<Allocation>, EndsLater> ending;
  int64_t bytes = 0;
};

}  // namespace

void sweep_memory(const Reader& reader, const SweepBounds& bounds, const Progress& progress,
                  const std::function<void(const MemoryChange&)>& visit) {
  constexpr int64_t kPerReport = 16384;
  constexpr int64_t kMostLiveBytes = int64_t{1} << 56;
  const int64_t count = count_allocations(reader);
  std::map<Id, LiveAllocations> devices;
  const auto free_until = [&](LiveAllocations& live, int64_t time_ns) {
    for (; !live.ending.empty() && live.ending.top().end_ns <= time_ns; live.ending.pop()) {
      const Allocation& freed = live.ending.top();
      live.bytes -= freed.size;
      visit({freed, freed.end_ns, -freed.size});
    }
  };
  const auto take = [&](const Allocation& allocation) {
    if (allocation.id % kPerReport == 0) progress("Reading allocations", allocation.id, count);
    if (bounds.device && allocation.device != *bounds.device) return true;
    if (allocation.start_ns > bounds.until_ns) return !bounds.device;
    LiveAllocations& live = devices[allocation.device];
    free_until(live, allocation.start_ns);
    if ((live.bytes += allocation.size) > kMostLiveBytes)
      throw bad_input("the capture holds more memory than any device");
    visit({allocation, allocation.start_ns, allocation.size});
    if (allocation.end_ns != Allocation::kNeverFreed) live.ending.push(allocation);
    return true;
  };
  for_each_allocation(reader, take, bounds.first_allocation);
  for (auto& device : devices) free_until(device.second, bounds.until_ns);
}

std::vector<DevicePeaks> find_peaks(const Reader& reader, const Progress& progress) {
  struct Tally {
    DevicePeaks peaks;
    int64_t blocks = 0;
    int64_t reserved = 0;
    int64_t driver = 0;
  };
  std::map<Id, Tally> tallies;
  sweep_memory(reader, {}, progress, [&](const MemoryChange& change) {
    const Allocation& allocation = change.allocation;
    Tally& tally = tallies[allocation.device];
    DevicePeaks& peaks = tally.peaks;
    const auto add = [&](int64_t& bytes, MemoryPeak& peak) {
      if ((bytes += change.bytes) > peak.bytes) peak = {bytes, change.time_ns};
    };
    allocation.level == MemoryLevel::Framework ? add(tally.blocks, peaks.blocks) : add(tally.driver, peaks.driver);
    if (allocation.is_pooled) add(tally.reserved, peaks.reserved);
    if (change.bytes < 0) return;
    peaks.device = allocation.device;
    if (peaks.allocation_count++ == 0) peaks.first_ns = change.time_ns;
    peaks.last_ns = change.time_ns;
  });
  std::vector<DevicePeaks> all;
  all.reserve(tallies.size());
  for (const auto& entry : tallies) all.push_back(entry.second.peaks);
  std::ranges::stable_sort(all, std::greater{}, [](const DevicePeaks& one) { return one.peak().bytes; });
  return all;
}

}  // namespace wg::capture
