// The statistics of snapshots, and the places of their special elements. A block that was seen lately is not read
// again.
#pragma once

#include <unordered_map>

#include "capture/sources/program/spooled_bytes.h"

namespace wg::capture {

struct BlockSummary {
  PartialStats stats;
  std::vector<SpecialRun> runs;
};

class Statistics {
 public:
  // The result lasts until the next call.
  const BlockSummary& of_block(SpooledBytes& bytes, size_t index, const SlotLayout& layout);

 private:
  std::unordered_map<uint64_t, BlockSummary> blocks_;
  size_t remembered_ = 0;  // blocks and runs
};

}  // namespace wg::capture
