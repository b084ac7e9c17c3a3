#include "capture/analysis/values/last_writer.h"

#include "capture/analysis/values/rewrites.h"

namespace wg::capture {
namespace {

int64_t bits_in(const SlotFacts& slot) {
  if (const Contents* contents = (slot.after ? slot.after : slot.before).get()) return bits_of(contents->value.dtype);
  return slot.view ? bits_of(slot.view->dtype) : 8;
}

int64_t count_like(const Contents& contents, double number) {
  int64_t count = 0;
  for (const SpecialRun& run : contents.runs)
    count += run.kind != Special::NearLimit && run.is_nan() == std::isnan(number) ? run.count : 0;
  return count;
}

bool is_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Of a slot whose bytes were compared, at a byte of its binding. Nothing where the facts do not tell.
std::optional<bool> has_stored_at(const PassFacts& pass, const SlotFacts& slot, int64_t offset) {
  constexpr int64_t kNearBytes = 256;
  const auto holds_it = [&](const SpecialRun& run) {
    return run.kind != Special::NearLimit && run.overlaps(offset, offset + 1);
  };
  if (slot.has_change_in(offset, offset + 1) || std::ranges::any_of(slot.changed_runs, holds_it)) return true;
  if (!slot.is_known_output() && slot.use.writes != Access::Maybe) return false;
  if (const auto run = std::ranges::find_if(slot.after->runs, holds_it); run != slot.after->runs.end()) {
    const Rewrite rewrite = RewriteJudge(pass, slot, ProvenanceMap()).judge(*run);
    if (rewrite != Rewrite::Written && rewrite != Rewrite::Unsure) return false;
    return rewrite == Rewrite::Written && slot.is_known_output() ? std::optional(true) : std::nullopt;
  }
  if (slot.use.written_end >= 0 && (offset < slot.use.written_begin || offset >= slot.use.written_end)) return false;
  // An output that happens to keep its value lies among changed ones.
  const bool is_enclosed =
      slot.has_change_in(offset - kNearBytes, offset) && slot.has_change_in(offset, offset + kNearBytes);
  if (is_enclosed || slot.use.written_end >= 0) return true;
  const bool is_beside_changes = slot.has_change_in(offset - 8, offset + 8);
  return slot.is_known_output() && is_beside_changes ? std::nullopt : std::optional(false);
}

}  // namespace

Spot spot_of(const SlotFacts& slot, std::optional<int64_t> element, const ElementValue& value) {
  const MemoryRange binding = range_of(slot.binding);
  const int64_t begin = binding.begin + element.value_or(0) * bits_in(slot) / 8;
  return {{binding.buffer, begin, begin + 1}, element.has_value(), value, slot.is_scratch};
}

WriterSearch::WriterSearch(const Reader& reader, SlotReader& slots, const Pass& from, bool includes_it,
                           const Progress& progress)
    : reader_(reader),
      slots_(slots),
      progress_(progress),
      places_(reader),
      transfers_(reader, TransferCursor::Direction::Backward),
      run_(from.run),
      next_(includes_it ? from.id : from.id - 1) {
  while (transfers_.next_until(from.id)) continue;
}

std::optional<Pass> WriterSearch::peek() {
  constexpr Id kBatch = 1024;
  if (batch_.empty() && next_ > 0) {
    progress_("Looking for the writer", 0, 0);
    batch_ = reader_.passes(std::max<Id>(next_ - kBatch + 1, 1), next_);
  }
  return batch_.empty() || batch_.back().run != run_ ? std::nullopt : std::optional(batch_.back());
}

Spot WriterSearch::seen_through(Id buffer, Spot spot) const {
  const BufferPlace own = places_.of(spot.bytes.buffer);
  const BufferPlace other = places_.of(buffer);
  const int64_t shift = own.offset - other.offset;
  if (own.memory == other.memory) spot.bytes = {buffer, spot.bytes.begin + shift, spot.bytes.end + shift};
  return spot;
}

Writing WriterSearch::find(const Spot& spot) {
  // A pass that may have written the value which was there already. It counts only if no other did.
  std::optional<Writing> perhaps;
  while (true) {
    const std::optional<Pass> pass = peek();
    while (std::optional<Transfer> transfer = transfers_.next_until(pass ? pass->id : 0)) {
      const MemoryRange bytes = seen_through(transfer->to_buffer, spot).bytes;
      if (!bytes.overlaps({transfer->to_buffer, transfer->to_offset, transfer->to_offset + transfer->size})) continue;
      transfer->to_buffer = spot.bytes.buffer;
      transfer->to_offset += spot.bytes.begin - bytes.begin;
      return {.transfer = transfer};
    }
    if (!pass) return perhaps.value_or(Writing());
    batch_.pop_back();
    next_ = pass->id - 1;
    std::optional<Writing> writing = look_at(*pass, spot);
    if (!writing) continue;
    const SlotFacts* slot = find_slot(writing->facts, writing->slot);
    if (writing->is_sure || slot == nullptr || !slot->is_compared) return std::move(*writing);
    perhaps = std::move(writing);
  }
}

std::optional<Writing> WriterSearch::look_at(const Pass& pass, const Spot& spot) {
  const auto may_write_it = [&](const Binding& binding) {
    return binding.written && range_of(binding).overlaps(seen_through(binding.buffer, spot).bytes);
  };
  if (std::ranges::none_of(reader_.bindings(pass), may_write_it)) return std::nullopt;
  const PassFacts facts = slots_.of(pass);
  std::optional<Writing> found;
  for (const SlotFacts& slot : facts.slots) {
    if (!may_write_it(slot.binding) || !slot.may_be_written()) continue;
    const Spot seen = seen_through(slot.binding.buffer, spot);
    const int64_t element = (seen.bytes.begin - range_of(slot.binding).begin) * 8 / bits_in(slot);
    Answer answer = has_written(facts, slot, element, seen);
    if (seen.bytes.buffer != spot.bytes.buffer) answer = std::min(answer, has_lasted(slot, element, spot));
    if (answer == Answer::No && slot.is_fresh && !slot.is_scratch && !found) found = {.is_fresh = true};
    if (answer == Answer::No) continue;
    found = {.pass = pass,
             .facts = facts,
             .slot = slot.binding.slot,
             .element = spot.is_located ? std::optional(element) : std::nullopt,
             .is_sure = answer == Answer::Yes};
    if (answer == Answer::Yes) break;
  }
  return found;
}

// An allocator hands mapped memory on to a new buffer, which the host then fills unseen.
WriterSearch::Answer WriterSearch::has_lasted(const SlotFacts& slot, int64_t element, const Spot& spot) const {
  if (!places_.may_be_mapped(slot.binding.buffer)) return Answer::Yes;
  if (!slot.after) return Answer::Perhaps;
  const ElementValue left = element_value(reader_, *slot.after, element);
  if (left.number && spot.value.number && left.is_sure && spot.value.is_sure)
    return is_same(*left.number, *spot.value.number) ? Answer::Yes : Answer::No;
  return left.is_finite() && !spot.value.is_finite() && spot.is_located ? Answer::No : Answer::Perhaps;
}

WriterSearch::Answer WriterSearch::has_written(const PassFacts& pass, const SlotFacts& slot, int64_t element,
                                               const Spot& spot) const {
  if (spot.is_located && slot.view && !slot.view->index_of(element)) return Answer::No;
  if (slot.is_scratch) return spot.is_in_scratch ? Answer::Yes : Answer::No;
  if (!slot.after) return slot.binding.tensor != 0 ? Answer::Yes : Answer::Perhaps;
  if (slot.is_compared) {
    const std::optional<bool> has_stored = has_stored_at(pass, slot, spot.bytes.begin - slot.binding.offset);
    if (!has_stored) return Answer::Perhaps;
    return *has_stored ? Answer::Yes : Answer::No;
  }
  const bool is_written_whole = slot.is_fresh && slot.use.reads == Access::No && slot.use.writes == Access::Yes &&
                                !slot.is_extent_guess && (!slot.view || slot.view->extent_source == Certainty::Stated);
  if (is_written_whole || !slot.before) return Answer::Yes;

  // It works in place, or writes only a part.
  if (slot.before->value.stats.hash == slot.after->value.stats.hash) return Answer::No;
  const ElementValue before = element_value(reader_, *slot.before, element);
  const ElementValue after = element_value(reader_, *slot.after, element);
  if (before.number && after.number && before.is_sure && after.is_sure)
    return is_same(*before.number, *after.number) ? Answer::No : Answer::Yes;
  if (spot.value.is_finite()) return before.is_finite() ? Answer::Perhaps : Answer::Yes;
  const double number = spot.value.number.value_or(NAN);
  if (count_like(*slot.after, number) <= count_like(*slot.before, number)) return Answer::No;
  return before.is_finite() ? Answer::Yes : Answer::Perhaps;
}

}  // namespace wg::capture
