// What holds a device's memory at one moment: a program's live allocations, or a model's planned tensors.
#pragma once

#include <array>

#include "capture/analysis/memory/owners.h"

namespace wg::capture {

struct HeldMemory {
  MemoryOwner owner;
  int64_t bytes = 0;
  int64_t count = 0;
};

// Memory of a pool that runs without a break.
struct PoolSegment {
  struct Block {
    int64_t offset = 0;
    int64_t size = 0;
    size_t held = 0;  // Its place in Holdings::held.
  };
  int64_t address = 0;
  int64_t size = 0;
  int64_t used_bytes = 0;
  int64_t largest_gap = 0;
  std::vector<Block> blocks;  // In order.
};

struct Holdings {
  int64_t bytes = 0;  // In the pool's blocks, or with no pool, in all.
  int64_t reserved_bytes = 0;
  int64_t outside_bytes = 0;  // The driver's, beside the pool.
  int64_t largest_gap = 0;
  std::vector<HeldMemory> held;
  std::vector<PoolSegment> segments;  // In order of address.

  // What the pool holds and has not handed out.
  int64_t gap_bytes() const { return std::max<int64_t>(reserved_bytes - bytes, 0); }
};

Holdings holdings_at(const Reader& reader, Id device, int64_t time_ns);

struct PlannedPeak {
  int64_t step = 0;
  Holdings holdings;  // Its buffers count as reserved.
};
// Of a capture that has planned tensors.
PlannedPeak find_planned_peak(const Reader& reader);

struct MemoryShare {
  std::string name;
  int64_t bytes = 0;
  int64_t count = 0;
  std::array<int64_t, kMemoryKinds> by_kind{};
  MemoryOwner largest;
};
// The largest first. With `folds_numbers`, the modules "layers.0" and "layers.1" are one row, "layers.*".
std::vector<MemoryShare> share_out(const Holdings& holdings, MemoryBy by, bool folds_numbers = false);

}  // namespace wg::capture
