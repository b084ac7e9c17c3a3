#include "capture/sources/program/statistics.h"

namespace wg::capture {

const BlockSummary& Statistics::of_block(SpooledBytes& bytes, size_t index, const SlotLayout& layout) {
  constexpr size_t kMostRemembered = 65536;
  const uint64_t key = bytes.block_key(index) ^ layout.key;
  if (const auto known = blocks_.find(key); known != blocks_.end()) return known->second;
  if (remembered_ > kMostRemembered) {
    blocks_.clear();
    remembered_ = 0;
  }

  const int64_t offset = bytes.block_offset(index);
  BlockSummary summary{partial_stats(layout.value.dtype, bytes.block(index), offset)};
  if (layout.floats.may_hold_specials(summary.stats)) {
    RunCollector found;
    layout.floats.find_specials(offset, bytes.block(index), found);
    summary.runs = found.runs();
  }
  remembered_ += 1 + summary.runs.size();
  return blocks_[key] = std::move(summary);
}

}  // namespace wg::capture
