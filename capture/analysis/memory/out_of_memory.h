// The account of each request for memory that was refused: who asked, what was live, and what lay unused in the pool.
#pragma once

#include "capture/analysis/memory/growth.h"
#include "capture/analysis/memory/holdings.h"

namespace wg::capture {

struct OutOfMemory {
  Refusal refusal;
  MemoryOwner asker;
  int64_t count = 1;  // Of such refusals at this place. The account is of the last.
  // Whether the program got no further. One that handles the error and works on has only a warning.
  bool is_fatal = false;
  std::optional<Holdings> live;     // Where allocations were recorded.
  std::optional<GrowingLine> leak;  // One that holds much of it.

  Severity severity() const { return is_fatal ? Severity::Fault : Severity::Warning; }
  // What the pool held but could not use for this request, where that is known. Beside CUDA graphs it is the least
  // that this can be, since all of their memory is left out.
  std::optional<int64_t> fragmented_bytes() const;
};

// Of the last few places: the fatal ones, and then the latest first.
std::vector<OutOfMemory> find_out_of_memory(const Reader& reader, const Progress& progress = no_progress);

// So many are read in a few tenths of a second.
inline constexpr int64_t kRecentAllocations = 400'000;
// The growth over that many of the last ones.
MemoryGrowth find_recent_growth(const Reader& reader, Id device, const Progress& progress = no_progress);

}  // namespace wg::capture
