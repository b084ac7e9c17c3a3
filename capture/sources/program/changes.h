// What a pass changed in a binding, from its bytes before and after.
#pragma once

#include "capture/sources/program/spooled_bytes.h"

namespace wg::capture {

class Changes {
 public:
  // `rewritten` are bytes that the pass wrote without changing them, in order.
  Changes(const SlotLayout& layout, std::span<const spool::ByteRange> rewritten);

  // Blocks of the binding in ascending order, each starting `offset` bytes into it.
  void compare(int64_t offset, ByteSpan before, ByteSpan after, bool has_specials);
  // In the place of compare(), for a block that differs. Returns whether the last ones suggest that all of it does.
  bool presume(const ByteRange& block);
  // A range that is known to have changed, after all earlier ones.
  void add(const ByteRange& range);
  // Whether the recorder has named bytes before this place that compare() has yet to see.
  bool has_rewritten_before(int64_t end) const { return !rewritten_.empty() && rewritten_[0].offset < end; }
  // Fills in its changes, changed runs and magnitudes.
  void move_into(SlotFacts& slot);

 private:
  void search_rewritten(int64_t offset, ByteSpan after, int64_t begin, int64_t end);

  const SlotLayout& layout_;
  std::span<const spool::ByteRange> rewritten_;
  int64_t width_;                  // of what changes as a whole
  std::vector<ByteRange> ranges_;  // past a thousand, the nearest are merged
  int64_t merged_gap_ = 0;
  int64_t changed_blocks_ = 0;
  int64_t presumed_from_ = -1;  // the end of the last block, if that has changed from end to end
  RunCollector specials_;
  Magnitudes magnitudes_;
};

}  // namespace wg::capture
