// Replays a program's allocations and frees in order of time, holding only what is live.
#pragma once

#include "capture/store/allocations.h"
#include "engine/base/progress.h"

namespace wg::capture {

// Whether the program uses it. A pool's own memory is used only through its blocks.
inline bool is_in_use(const Allocation& allocation) { return !allocation.is_pooled; }

struct MemoryChange {
  const Allocation& allocation;
  int64_t time_ns = 0;
  int64_t bytes = 0;  // Negative for a free.
};

struct SweepBounds {
  std::optional<Id> device;  // Without one, only each device's own changes are in order.
  Id first_allocation = 1;
  int64_t until_ns = INT64_MAX;
};

void sweep_memory(const Reader& reader, const SweepBounds& bounds, const Progress& progress,
                  const std::function<void(const MemoryChange&)>& visit);

struct MemoryPeak {
  int64_t bytes = 0;
  int64_t time_ns = 0;  // The first at which it is reached.
};

struct DevicePeaks {
  Id device = 0;
  int64_t allocation_count = 0;
  int64_t first_ns = 0;  // Of its first and its last allocation.
  int64_t last_ns = 0;
  MemoryPeak blocks;    // Of a framework's pool, as torch.cuda.max_memory_allocated() counts them.
  MemoryPeak reserved;  // By that pool.
  MemoryPeak driver;    // All that the driver gave, to the pool or not.

  bool has_pool() const { return blocks.bytes > 0; }
  const MemoryPeak& peak() const { return has_pool() ? blocks : driver; }
};

// Of each device that has allocations, the highest peak first.
std::vector<DevicePeaks> find_peaks(const Reader& reader, const Progress& progress = no_progress);

}  // namespace wg::capture
