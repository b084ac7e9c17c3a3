// How a program's memory changes from one iteration to the next, and the lines whose allocations pile up.
#pragma once

#include "capture/analysis/memory/owners.h"
#include "capture/analysis/memory/sweep.h"

namespace wg::capture {

// In a loop of very many, it stands for several in a row, and has the number of the last.
struct IterationMemory {
  int64_t number = 0;
  int64_t end_ns = 0;  // When the host asked for its last pass.
  // In a pool's blocks, or with no pool, in all.
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t outside_bytes = 0;  // The driver's, beside a pool.
};

struct GrowingLine {
  MemoryOwner owner;  // Of its allocations that grow the most.
  // From the end of the first iteration to that of the last.
  int64_t bytes = 0;
  int64_t count = 0;
  double bytes_per_iteration = 0;
  bool piles_up = false;  // Otherwise as many allocations get larger, as a cache of keys and values does.

  bool is_leak() const { return piles_up; }
};

struct MemoryGrowth {
  // The first iteration makes what lasts, and growth takes three more to be told from chance.
  static constexpr size_t kLeastIterations = 4;

  std::vector<IterationMemory> iterations;
  std::vector<GrowingLine> lines;  // The fastest first.

  bool is_judged() const { return iterations.size() >= kLeastIterations; }
};

// Where passes show no iterations, they are found from the allocations that repeat. From a later `first_allocation`
// on, the lines still hold, but the iterations' bytes leave out what was allocated before.
MemoryGrowth find_growth(const Reader& reader, Id device, const Progress& progress = no_progress,
                         Id first_allocation = 1);

// That of the first one which ends at or after the time.
std::optional<int64_t> iteration_at(const MemoryGrowth& growth, int64_t time_ns);

}  // namespace wg::capture
