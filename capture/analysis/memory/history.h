// A device's live memory over a program's run, in a few series and a bounded number of columns, for drawing.
#pragma once

#include <array>

#include "capture/analysis/memory/owners.h"
#include "capture/analysis/memory/sweep.h"

namespace wg::capture {

struct MemorySeries {
  static constexpr size_t kMost = kMemoryKinds;

  MemoryBy by = MemoryBy::Kind;
  std::vector<std::string> names;  // The steadiest first. Modules have their numbers folded.

  // One past the last for all other owners.
  size_t place_of(const MemoryOwner& owner) const;
};

// Those that ever hold the most, and the `wanted` ones anyway.
MemorySeries choose_series(const Reader& reader, const DevicePeaks& device, MemoryBy by,
                           const std::vector<std::string>& wanted, const Progress& progress = no_progress);

// It stands for some allocations in a row, and shows the fullest moment among them, so that no peak is lost.
struct MemoryColumn {
  int64_t first_ns = 0;
  int64_t time_ns = 0;
  int64_t live_bytes = 0;
  int64_t driver_bytes = 0;
  std::array<int64_t, MemorySeries::kMost + 1> bytes{};  // By series.
};

// Columns have equal numbers of allocations, since a program's start takes most of the time and shows little. There
// are at most twice `least_columns`, and fewer only where there are fewer allocations.
std::vector<MemoryColumn> trace_memory(const Reader& reader, const DevicePeaks& device, const MemorySeries& series,
                                       int64_t from_ns, int64_t until_ns, size_t least_columns,
                                       const Progress& progress = no_progress);

}  // namespace wg::capture
