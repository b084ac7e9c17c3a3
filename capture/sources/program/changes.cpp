#include "capture/sources/program/changes.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace wg::capture {
namespace {

constexpr size_t kMostRanges = 1024;
constexpr int64_t kMostExactBlocks = 4;
constexpr int64_t kUnchangedShare = 64;
constexpr int64_t kMostSampled = int64_t{1} << 18;

// The end of the run of elements from `start` that all differ, or all do not.
template <typename Word>
int64_t end_of_run(ByteSpan before, ByteSpan after, int64_t start, bool differing) {
  constexpr auto kWidth = static_cast<int64_t>(sizeof(Word));
  while (start + kWidth <= std::ssize(after) && (std::memcmp(&before[start], &after[start], kWidth) != 0) == differing)
    start += kWidth;
  return start;
}

auto end_of_run_for(int64_t width) {
  switch (width) {
    case 8: return end_of_run<uint64_t>;
    case 4: return end_of_run<uint32_t>;
    case 2: return end_of_run<uint16_t>;
    default: return end_of_run<uint8_t>;
  }
}

}  // namespace

Changes::Changes(const SlotLayout& layout, std::span<const spool::ByteRange> rewritten)
    : layout_(layout),
      rewritten_(rewritten),
      width_(std::max(size_in_bytes(layout.value.dtype, 1), layout.floats.widest())) {}

void Changes::compare(int64_t offset, ByteSpan before, ByteSpan after, bool has_specials) {
  const auto run_end = end_of_run_for(width_);
  // Most of a framework's tensor changes if this much of it does, and finding each exception would take seconds.
  const bool is_stated = layout_.view && layout_.view->extent_source == Certainty::Stated;
  if (is_stated && !has_specials && rewritten_.empty() && changed_blocks_++ >= kMostExactBlocks) {
    const int64_t start = run_end(before, after, 0, false);
    const auto unchanged = std::mismatch(after.rbegin(), after.rend(), before.rbegin()).first - after.rbegin();
    if (start < std::ssize(after)) add({offset + start, round_up(std::ssize(after) - unchanged, width_) - start});
    if (start + unchanged < std::ssize(after) / kUnchangedShare) presumed_from_ = offset + std::ssize(after);
    return;
  }
  for (int64_t end = 0;;) {
    const int64_t start = run_end(before, after, end, false);
    search_rewritten(offset, after, offset + end, offset + start);
    end = run_end(before, after, start, true);
    if (start == end) return;
    add({offset + start, end - start});
    if (!has_specials) continue;
    const ByteSpan changed = after.subspan(start, end - start);
    layout_.floats.find_specials(offset + start, changed, specials_);
    if (layout_.value.is_guess && magnitudes_.sampled < kMostSampled)
      layout_.floats.count_magnitudes(offset + start, changed, magnitudes_);
  }
}

// Reading both of each block would take longer than storing one.
bool Changes::presume(const ByteRange& block) {
  constexpr int64_t kBlocksToLook = 16;
  if (block.offset != presumed_from_ || changed_blocks_ % kBlocksToLook == 0) return false;
  ++changed_blocks_;
  presumed_from_ += block.size;
  add(block);
  return true;
}

// `after` starts at `offset` in the binding, and is unchanged from `begin` to `end`.
void Changes::search_rewritten(int64_t offset, ByteSpan after, int64_t begin, int64_t end) {
  for (; has_rewritten_before(end); rewritten_ = rewritten_.subspan(1)) {
    const int64_t range_end = rewritten_[0].offset + rewritten_[0].size;
    const int64_t first = std::max(begin, rewritten_[0].offset);
    const int64_t size = std::min(end, range_end) - first;
    if (size > 0) layout_.floats.find_specials(first, after.subspan(first - offset, size), specials_);
    if (range_end > end) return;
  }
}

void Changes::move_into(SlotFacts& slot) {
  slot.changes = std::move(ranges_);
  slot.changed_runs = specials_.runs();
  slot.magnitudes = magnitudes_;
}

void Changes::add(const ByteRange& range) {
  if (!ranges_.empty() && range.offset - ranges_.back().offset - ranges_.back().size <= merged_gap_) {
    ranges_.back().size = range.offset + range.size - ranges_.back().offset;
    return;
  }
  ranges_.push_back(range);
  while (ranges_.size() > kMostRanges) {
    merged_gap_ = 2 * merged_gap_ + width_;
    for (const ByteRange& old : std::exchange(ranges_, {})) add(old);
  }
}

}  // namespace wg::capture
