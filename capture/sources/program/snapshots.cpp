#include "capture/sources/program/snapshots.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace wg::capture {
namespace {

constexpr size_t kMostRemembered = 25'000;

uint64_t key_of(const SpooledBytes& bytes, const spool::Summary& summary, const SlotLayout& layout) {
  // A device adds its blocks' sums up in any order.
  constexpr int kUnsteadyBits = 16;
  const auto bits = [](auto number) { return std::bit_cast<uint64_t>(number); };
  std::string runs;
  if (!summary.runs.empty()) spool::encode(runs, summary.runs);
  const std::array key{bytes.key(),
                       layout.value_key,
                       summary.hash,
                       bits(summary.size),
                       bits(summary.min),
                       bits(summary.max),
                       bits(summary.finite_count),
                       bits(summary.zero_count),
                       bits(summary.sum) >> kUnsteadyBits,
                       bits(summary.sum_of_squares) >> kUnsteadyBits};
  return XXH3_64bits_withSeed(key.data(), sizeof key, XXH3_64bits(runs.data(), runs.size()));
}

std::vector<SpecialRun> runs_from(const std::vector<spool::SpecialRun>& spooled) {
  if (spooled.empty()) return {};
  RunCollector runs;
  for (const spool::SpecialRun& run : spooled) {
    const std::optional<DType> dtype = parse_dtype(run.dtype);
    if (dtype && static_cast<size_t>(run.kind) < kSpecialCount)
      runs.add({run.kind, *dtype, run.offset, run.size, run.count, run.is_located});
  }
  return runs.runs();
}

Contents contents_from(const spool::Summary& summary, const SlotLayout& layout) {
  const PartialStats stats{.min = summary.min,
                           .max = summary.max,
                           .sum = summary.sum,
                           .sum_of_squares = summary.sum_of_squares,
                           .finite_count = summary.finite_count,
                           .nan_count = summary.nan_count,
                           .inf_count = summary.inf_count,
                           .zero_count = summary.zero_count};
  Contents contents{layout.value, runs_from(summary.runs), stats.rms()};
  contents.value.stats = stats.finish();
  contents.value.stats.hash = summary.hash;
  return contents;
}

void compare(SpooledBytes& before, SpooledBytes& after, const spool::SlotValues& slot, const SlotLayout& layout,
             SlotFacts& facts) {
  Changes changes(layout, slot.rewritten);
  for (size_t i = 0; i < after.piece_count(); ++i) {
    const int64_t begin = after.block_offset(i);
    const int64_t end = after.block_offset(i + 1);
    if (after.block_key(i) == before.block_key(i) && !changes.has_rewritten_before(end)) continue;
    const auto is_inside = [&](const SpecialRun& run) { return run.overlaps(begin, end); };
    const bool has_specials = std::ranges::any_of(facts.after->runs, is_inside);
    // Only a block between two others that have changed can be presumed to have changed throughout.
    const bool goes_on = i + 1 < after.piece_count() && after.block_key(i + 1) != before.block_key(i + 1);
    if (has_specials || !goes_on || !changes.presume({begin, end - begin}))
      changes.compare(begin, before.block(i), after.block(i), has_specials);
  }
  changes.move_into(facts);
}

bool is_cut_alike(const spool::Kept& before, const spool::Kept& after) {
  return std::ranges::equal(before.pieces, after.pieces, {}, &spool::Kept::Piece::size, &spool::Kept::Piece::size);
}

}  // namespace

void SnapshotTaker::flush() { facts_.flush(writer_.next_record()); }

void SnapshotTaker::give_bytes(Id value, SpooledBytes& bytes) {
  const std::vector<PlacedChunk> chunks = bytes_.keep(bytes);
  flush();
  set_chunks(writer_.next_record(), value, chunks);
}

const SlotLayout& SnapshotTaker::layout_of(const spool::SlotValues& slot) {
  constexpr size_t kMostLayouts = 4096;
  if (layouts_.size() > kMostLayouts) layouts_.clear();
  return layouts_.try_emplace(SlotLayout::key_of(slot), slot).first->second;
}

Contents SnapshotTaker::scan(SpooledBytes& bytes, const SlotLayout& layout) {
  PartialStats stats;
  RunCollector runs;
  for (size_t i = 0; i < bytes.piece_count(); ++i) {
    const BlockSummary& block = statistics_.of_block(bytes, i, layout);
    stats.add(block.stats);
    for (const SpecialRun& run : block.runs) runs.add(run);
  }
  Contents contents{layout.value, runs.runs(), stats.rms()};
  contents.value.stats = stats.finish();
  return contents;
}

std::shared_ptr<const Contents> SnapshotTaker::contents_of(SpooledBytes& bytes, const spool::Summary& summary,
                                                           const SlotLayout& layout) {
  const bool has_bytes = bytes.piece_count() > 0;
  if (!has_bytes && summary.size == 0) return nullptr;
  if (remembered_ > kMostRemembered) {
    older_values_ = std::exchange(values_, {});
    remembered_ = 0;
  }
  const uint64_t key = key_of(bytes, summary, layout);
  if (const auto known = values_.find(key); known != values_.end()) return known->second;
  if (auto known = older_values_.extract(key)) {
    remembered_ += 1 + known.mapped()->runs.size();
    return values_.insert(std::move(known)).position->second;
  }

  const bool keeps_bytes = has_bytes && options_.keep == Keep::All && bytes_.admit(bytes);
  // The bytes tell more exactly where special elements lie, unless other tensors lie between the view's elements.
  const bool has_gaps = layout.view && layout.view->has_gaps();
  const bool needs_scan = summary.size == 0 || (has_bytes && !summary.runs.empty() && !has_gaps);
  Contents contents = needs_scan ? scan(bytes, layout) : contents_from(summary, layout);
  contents.value.id = facts_.queue_contents(writer_.next_record(), contents);
  if (keeps_bytes) give_bytes(contents.value.id, bytes);
  contents.value.has_bytes = keeps_bytes;
  remembered_ += 1 + contents.runs.size();
  return values_[key] = std::make_shared<const Contents>(std::move(contents));
}

SlotFacts SnapshotTaker::take_slot(const SpoolReader& spool, const spool::SlotValues& slot, const Binding& binding) {
  const SlotLayout& layout = layout_of(slot);
  SpooledBytes before(spool, slot.before, layout.value.size(), before_memory_);
  SpooledBytes after(spool, slot.after, layout.value.size(), after_memory_);
  const bool has_summary = slot.before_summary.size > 0 || slot.after_summary.size > 0;
  const bool has_both = !slot.after.pieces.empty() && is_cut_alike(slot.before, slot.after);
  SlotFacts facts{.binding = binding,
                  .use = slot.use,
                  .is_typed = layout.is_typed,
                  .is_guess = slot.type_source == spool::TypeSource::Guessed,
                  .is_extent_guess = slot.is_extent_guess,
                  .knows_rewrites = slot.knows_rewrites,
                  .unread = slot.unread,
                  .before = contents_of(before, slot.before_summary, layout),
                  .is_compared = has_both || slot.changes.is_compared || !has_summary,
                  .view = layout.view,
                  .is_fresh = slot.is_fresh,
                  .is_scratch = slot.is_scratch,
                  .is_shared = slot.is_shared};
  if (has_both || has_summary) facts.after = contents_of(after, slot.after_summary, layout);
  const bool lacks_snapshot = slot.use.writes == Access::Yes ? !facts.after : !facts.before && !facts.after;
  if (lacks_snapshot && facts.unread.empty() && binding.size > 0 && !slot.is_scratch)
    facts.unread = "it has no snapshot";

  if (slot.changes.is_compared) {
    Changes changes(layout, {});
    for (const spool::ByteRange& range : slot.changes.ranges) changes.add({range.offset, range.size});
    changes.move_into(facts);
    facts.changed_runs = runs_from(slot.changes.runs);
    facts.magnitudes = slot.changes.magnitudes;
  } else if (has_both && facts.after) {
    compare(before, after, slot, layout, facts);
  }
  return facts;
}

void SnapshotTaker::keep_regardless(const SpoolReader& spool, const spool::Kept& kept, const Value& value) {
  if (value.has_bytes || kept.pieces.empty()) return;
  SpooledBytes bytes(spool, kept, value.size(), before_memory_);
  give_bytes(value.id, bytes);
}

// The first pass that makes a NaN or an infinity does. It may prove harmless, so each kernel's first does too, if
// small.
bool SnapshotTaker::deserves_bytes(const spool::Values& values, PassFacts& facts) {
  constexpr int64_t kSmallBytes = int64_t{16} << 20;
  int64_t size = 0;
  for (const spool::SlotValues& slot : values.slots) {
    for (const spool::Kept::Piece& piece : slot.before.pieces) size += piece.size;
  }
  if (size == 0 && !options_.stops_on_fault) return false;
  facts.pass = ++taken_passes_;
  const PassVerdict verdict = suspects_.examine(facts);
  if (verdict.makes_fault && !std::exchange(has_kept_fault_, true)) return true;
  if (!options_.stops_on_fault) return verdict.wants_bytes && size <= kSmallBytes;
  // Any of them may be the one that the program is stopped for.
  suspect_bytes_ += verdict.makes_fault ? size : 0;
  return verdict.wants_bytes || (verdict.makes_fault && suspect_bytes_ <= options_.budget_bytes);
}

PassFacts SnapshotTaker::take(const SpoolReader& spool, const spool::Values& values, InspectedLaunch launch) {
  PassFacts facts{.kernel = launch.kernel, .argument_bytes = std::move(launch.argument_bytes), .unseen = values.unseen};
  facts.set_launch_size(launch.grid, launch.workgroup);
  facts.slots.reserve(values.slots.size());
  for (const spool::SlotValues& slot : values.slots)
    facts.slots.push_back(take_slot(spool, slot, launch.bindings.at(slot.slot)));

  if (deserves_bytes(values, facts)) {
    for (size_t i = 0; i < facts.slots.size(); ++i) {
      const SlotFacts& slot = facts.slots[i];
      if (slot.before) keep_regardless(spool, values.slots[i].before, slot.before->value);
      if (slot.after) keep_regardless(spool, values.slots[i].after, slot.after->value);
    }
  }
  std::ranges::sort(facts.slots, {}, [](const SlotFacts& slot) { return slot.binding.slot; });
  return facts;
}

void SnapshotTaker::write(Id pass, PassFacts facts, Id scope, Id stack) {
  facts.pass = pass;
  for (const SlotFacts& slot : facts.slots) {
    for (const ByteRange& range : slot.changes) writer_.add_change(pass, slot.binding.slot, range);
  }
  facts_.queue_snapshots(facts);
  facts_.queue_inspection(writer_.next_record(), facts);
  if (facts_.is_flush_due()) flush();
  examined_passes_ += facts.is_searched() ? 1 : 0;
  if (options_.stops_on_fault) watch_.examine(facts, scope, stack);
}

void SnapshotTaker::write(const Transfer& transfer) {
  FactWriter::add_transfer(writer_.next_record(), transfer);
  if (options_.stops_on_fault) watch_.follow(transfer);
}

}  // namespace wg::capture
