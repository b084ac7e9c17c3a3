#include "capture/sources/program/snapshots.h"

#include <xxhash.h>

#include <algorithm>

namespace wg::capture {
namespace {

constexpr size_t kMostRemembered = 50'000;

uint64_t key_of(const SpooledBytes& bytes, const SlotLayout& layout) {
  std::string key;
  spool::encode(key, bytes.key());
  spool::encode(key, layout.key);
  spool::encode(key, layout.value.is_guess);
  spool::encode(key, layout.value.shape);
  return XXH3_64bits(key.data(), key.size());
}

bool is_cut_alike(const spool::Kept& before, const spool::Kept& after) {
  return std::ranges::equal(before.pieces, after.pieces, {}, &spool::Kept::Piece::size, &spool::Kept::Piece::size);
}

}  // namespace

std::shared_ptr<const Contents> SnapshotTaker::contents_of(
    SpooledBytes& bytes, const SlotLayout& layout, const std::function<void(size_t, const BlockSummary&)>& visit) {
  const uint64_t key = key_of(bytes, layout);
  if (const auto known = values_.find(key); known != values_.end()) {
    for (size_t i = 0; visit && i < bytes.piece_count(); ++i) visit(i, statistics_.of_block(bytes, i, layout));
    return known->second;
  }

  const bool keeps_bytes = options_.keep == Keep::All && bytes_.admit(bytes);
  PartialStats stats;
  RunCollector runs;
  std::vector<PlacedChunk> chunks;
  for (size_t i = 0; i < bytes.piece_count(); ++i) {
    const BlockSummary& block = statistics_.of_block(bytes, i, layout);
    stats.add(block.stats);
    for (const SpecialRun& run : block.runs) runs.add(run);
    if (keeps_bytes) chunks.push_back(bytes_.keep(bytes, i));
    if (visit) visit(i, block);
  }

  Contents contents{layout.value, runs.runs()};
  contents.value.stats = stats.finish();
  contents.value.id = writer_.add_value(contents.value);
  FactWriter::add_runs(writer_.next_record(), contents.value.id, contents.runs);
  if (keeps_bytes) set_chunks(writer_.next_record(), contents.value.id, chunks);
  contents.value.has_bytes = keeps_bytes;

  remembered_ += 1 + contents.runs.size();
  if (remembered_ > kMostRemembered) {
    values_.clear();
    remembered_ = 0;
  }
  return values_[key] = std::make_shared<const Contents>(std::move(contents));
}

SlotFacts SnapshotTaker::take_slot(const SpoolReader& spool, const spool::SlotValues& slot, const Binding& binding) {
  const SlotLayout layout(slot);
  SlotFacts facts{.binding = binding,
                  .use = slot.use,
                  .is_typed = layout.is_typed,
                  .is_guess = slot.type_source == spool::TypeSource::Guessed,
                  .is_extent_guess = slot.is_extent_guess,
                  .knows_rewrites = slot.knows_rewrites,
                  .unread = slot.unread};
  const bool has_after = !slot.after.pieces.empty() && is_cut_alike(slot.before, slot.after);
  if (facts.unread.empty() && binding.size > 0 &&
      (slot.before.pieces.empty() || (slot.use.writes == Access::Yes && !has_after)))
    facts.unread = "it has no snapshot";
  if (slot.before.pieces.empty()) return facts;

  SpooledBytes before(spool, slot.before, layout.value.size(), before_memory_);
  facts.before = contents_of(before, layout);
  if (!has_after) return facts;

  SpooledBytes after(spool, slot.after, layout.value.size(), after_memory_);
  if (after.key() == before.key() && slot.rewritten.empty()) {
    facts.after = facts.before;
    return facts;
  }
  Changes changes(layout, slot.rewritten);
  facts.after = contents_of(after, layout, [&](size_t i, const BlockSummary& block) {
    if (after.block_key(i) != before.block_key(i) || changes.has_rewritten_before(after.block_offset(i + 1)))
      changes.compare(after.block_offset(i), before.block(i), after.block(i), !block.runs.empty());
  });
  changes.move_into(facts);
  return facts;
}

void SnapshotTaker::keep_regardless(const SpoolReader& spool, const spool::Kept& kept, const Value& value) {
  if (value.has_bytes) return;
  SpooledBytes bytes(spool, kept, value.size(), before_memory_);
  std::vector<PlacedChunk> chunks;
  chunks.reserve(bytes.piece_count());
  for (size_t i = 0; i < bytes.piece_count(); ++i) chunks.push_back(bytes_.keep(bytes, i));
  set_chunks(writer_.next_record(), value.id, chunks);
}

PassFacts SnapshotTaker::take(const SpoolReader& spool, const spool::Values& values, InspectedLaunch launch) {
  PassFacts facts{.kernel = launch.kernel, .argument_bytes = std::move(launch.argument_bytes), .unseen = values.unseen};
  facts.set_launch_size(launch.grid, launch.workgroup);
  for (const spool::SlotValues& slot : values.slots)
    facts.slots.push_back(take_slot(spool, slot, launch.bindings.at(slot.slot)));

  if (first_fault_ && first_fault_->examine(facts).has_fault()) {
    first_fault_.reset();
    for (size_t i = 0; i < facts.slots.size(); ++i) {
      const SlotFacts& slot = facts.slots[i];
      if (slot.before) keep_regardless(spool, values.slots[i].before, slot.before->value);
      if (slot.after) keep_regardless(spool, values.slots[i].after, slot.after->value);
    }
  }
  std::ranges::sort(facts.slots, {}, [](const SlotFacts& slot) { return slot.binding.slot; });
  return facts;
}

void SnapshotTaker::write(Id pass, PassFacts facts) {
  facts.pass = pass;
  for (const SlotFacts& slot : facts.slots) {
    if (slot.before) writer_.add_snapshot(pass, slot.binding.slot, Moment::Before, slot.before->value.id);
    if (slot.after) writer_.add_snapshot(pass, slot.binding.slot, Moment::After, slot.after->value.id);
    for (const ByteRange& range : slot.changes) writer_.add_change(pass, slot.binding.slot, range);
  }
  facts_.add_inspection(writer_.next_record(), facts);

  const PassVerdict verdict = cached_faults_.examine(facts);
  for (const Fault& fault : verdict.faults) writer_.add_fault(fault);
  examined_passes_ += facts.is_searched() && verdict.doubts.empty() ? 1 : 0;
}

}  // namespace wg::capture
