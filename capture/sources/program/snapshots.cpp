#include "capture/sources/program/snapshots.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

constexpr size_t kMostRemembered = 100'000;
constexpr int64_t kMostFaults = 1000;  // of each severity

int64_t size_of(const spool::Kept& kept) {
  int64_t size = 0;
  for (const spool::Kept::Piece& piece : kept.pieces) size += piece.size;
  return size;
}

// Bytes of no known type are shown as words, or as bytes where they do not fill words.
Value layout_of(const spool::SlotValues& slot) {
  const int64_t size = size_of(slot.before);
  const std::optional<DType> stated = parse_dtype(slot.dtype);
  const DType dtype = stated && bits_of(*stated) >= 8 ? *stated : (size % 4 == 0 ? DType::U32 : DType::U8);
  const bool has_shape = !slot.shape.empty() && size_in_bytes(dtype, element_count(slot.shape)) == size;
  return {.dtype = dtype,
          .shape = has_shape ? slot.shape : Shape{size / size_in_bytes(dtype, 1)},
          .is_guess = slot.type_source == spool::TypeSource::Guessed || !stated};
}

// Compares only the stretches whose pieces differ.
Changes find_changes(const SpoolReader& spool, const spool::SlotValues& slot, const Value& after) {
  Changes changes(after.dtype);
  const int64_t width = size_in_bytes(after.dtype, 1);
  std::vector<std::byte> old_bytes;
  std::vector<std::byte> new_bytes;
  int64_t offset = 0;
  for (size_t i = 0; i < slot.after.pieces.size(); offset += slot.after.pieces[i++].size) {
    const spool::Kept::Piece& piece = slot.after.pieces[i];
    if (piece == slot.before.pieces.at(i)) continue;
    old_bytes.resize(piece.size);
    new_bytes.resize(piece.size);
    spool.read({slot.before.pieces[i].position, piece.size}, old_bytes.data());
    spool.read(piece, new_bytes.data());
    const int64_t skipped = std::min(round_up(offset, width) - offset, piece.size);
    changes.compare(offset + skipped, ByteSpan(old_bytes).subspan(skipped), ByteSpan(new_bytes).subspan(skipped),
                    after.stats.nan_count + after.stats.inf_count > 0);
  }
  return changes;
}

std::optional<double> element_at(const SpoolReader& spool, const spool::Kept& kept, int64_t offset, DType dtype) {
  std::array<std::byte, 8> bytes{};
  const int64_t width = size_in_bytes(dtype, 1);
  for (const spool::Kept::Piece& piece : kept.pieces) {
    if (offset >= 0 && offset + width <= piece.size) {
      spool.read({piece.position + offset, width}, bytes.data());
      return load_real(dtype, bytes.data(), 0);
    }
    offset -= piece.size;
  }
  return std::nullopt;
}

}  // namespace

Tensor SnapshotTaker::load(const SpoolReader& spool, const spool::SlotValues& slot, const spool::Kept& kept) const {
  const Value layout = layout_of(slot);
  const auto size = static_cast<size_t>(size_of(kept));
  const std::shared_ptr<void> memory(operator new(size), [](void* bytes) { operator delete(bytes); });
  auto* const bytes = static_cast<std::byte*>(memory.get());
  for (int64_t offset = 0; const spool::Kept::Piece& piece : kept.pieces) {
    spool.read(piece, bytes + offset);
    offset += piece.size;
  }
  return {layout.dtype, layout.shape, {ByteSpan(bytes, layout.size()), memory}};
}

Value& SnapshotTaker::value_of(const SpoolReader& spool, const spool::SlotValues& slot, const spool::Kept& kept) {
  std::string key = fmt::format("{} {} {}", spool.header().process, slot.dtype, static_cast<int>(slot.type_source));
  spool::encode(key, slot.shape);
  spool::encode(key, kept);
  if (values_.size() > kMostRemembered) values_.clear();
  Value& value = values_[XXH3_64bits(key.data(), key.size())];
  if (value.id != 0) return value;
  const Tensor tensor = load(spool, slot, kept);
  value = layout_of(slot);
  value.stats = compute_stats(tensor);
  value.id = writer_.add_value(value);
  if (options_.keep == Keep::All) keep_bytes(value, tensor, kept, false);
  return value;
}

// Recorders cut their pieces at fixed places in a buffer, so as chunks they are shared by every binding that overlaps.
// Only those that the capture lacks count against the budget.
void SnapshotTaker::keep_bytes(Value& value, const Tensor& tensor, const spool::Kept& kept, bool regardless) {
  std::vector<ByteSpan> chunks;
  std::set<uint64_t> fresh;
  int64_t cost = 0;
  for (ByteSpan rest = tensor.bytes.span; const spool::Kept::Piece& piece : kept.pieces) {
    if (rest.empty()) break;
    const ByteSpan chunk = chunks.emplace_back(rest.first(std::min<size_t>(piece.size, rest.size())));
    rest = rest.subspan(chunk.size());
    const uint64_t hash = XXH3_64bits(chunk.data(), chunk.size());
    if (!kept_chunks_.contains(hash) && fresh.insert(hash).second) cost += std::ssize(chunk);
  }
  if (kept_bytes_ + cost > options_.budget_bytes && cost > 0 && !regardless) {
    writer_.add_loss({"budget", 1,
                      fmt::format("snapshots kept as statistics alone, past the --budget of {}",
                                  format_bytes(options_.budget_bytes))});
    return;
  }
  kept_bytes_ += cost;
  kept_chunks_.insert(fresh.begin(), fresh.end());
  writer_.add_chunks(value.id, chunks);
  value.has_bytes = true;
}

bool SnapshotTaker::reads_known_faults(const SpoolReader& spool, const spool::Values& values,
                                       const std::vector<Binding>& bindings) const {
  return std::ranges::any_of(values.slots, [&](const spool::SlotValues& slot) {
    const Binding& binding = bindings.at(slot.slot);
    const auto known = written_faults_.find(binding.buffer);
    return binding.role != "output" && known != written_faults_.end() &&
           std::ranges::any_of(known->second, [&](const auto& place) {
             return !std::isfinite(
                 element_at(spool, slot.before, place.first - binding.offset, place.second).value_or(0));
           });
  });
}

void SnapshotTaker::add_faults(const Changes& changes, const Snapshot& after, const Binding& binding, bool is_spread,
                               bool was_given_some, PassValues& result) {
  const Value& value = after.value;
  const auto add = [&](const Changes::Written& written, std::string kind, Severity severity, std::string detail) {
    if (written.count == 0) return;
    if (++fault_counts_[severity] > kMostFaults)
      return writer_.add_loss({"faults", 1, fmt::format("past the first {} of their severity", kMostFaults)});
    if (value.is_guess) detail += fmt::format(" The type {} is a guess.", name_of(value.dtype));
    result.faults.push_back({.kind = std::move(kind),
                             .severity = severity,
                             .slot = after.slot,
                             .element = written.first_elements[0],
                             .tensor = binding.name.empty() ? describe(binding.location) : binding.name,
                             .index = unravel(written.first_elements[0], value.shape),
                             .count = written.count,
                             .detail = std::move(detail)});
  };
  for (const Changes::Written* written : {&changes.nans, &changes.infinities}) {
    if (is_spread) {
      add(*written, "spread", Severity::Note, "It can read some that an earlier pass wrote.");
    } else {
      add(*written, written == &changes.nans ? "nan" : "inf", Severity::Fault,
          was_given_some ? "This pass wrote it, but its inputs hold NaN or Inf too: a mask, stale data, or the work of "
                           "the host, a copy or a pass with no snapshots."
                         : "This pass wrote it, and its inputs hold no NaN or Inf.");
    }
    for (const int64_t element : written->first_elements) {
      std::map<int64_t, DType>& places = written_faults_[binding.buffer];
      if (places.size() >= kMostFaults) places.erase(std::next(places.begin(), element % kMostFaults));
      places[binding.offset + size_in_bytes(value.dtype, element)] = value.dtype;
    }
  }
  if (fault_counts_[Severity::Fault] + fault_counts_[Severity::Warning] == 0) {
    add(changes.rewritten, "nan", Severity::Warning,
        "A NaN or Inf lay here before the pass too, and the pass changed the elements on both sides. It has written "
        "the same one again, as in a loop, or skips these elements. Take snapshots from the program's start to tell.");
  }
  add(changes.negative_infinities, "inf", Severity::Note, "They are -Inf, which a mask holds on purpose.");
}

PassValues SnapshotTaker::take(const SpoolReader& spool, const spool::Values& values,
                               const std::vector<Binding>& bindings) {
  PassValues result;
  const bool had_faults = fault_counts_[Severity::Fault] > 0;
  const bool is_spread = reads_known_faults(spool, values, bindings);
  bool was_given_some = false;
  for (const spool::SlotValues& slot : values.slots) {
    const Value& before =
        result.snapshots.emplace_back(Snapshot{0, slot.slot, Moment::Before, value_of(spool, slot, slot.before)}).value;
    was_given_some |= bindings.at(slot.slot).role != "output" && before.stats.nan_count + before.stats.inf_count > 0;
  }
  bool is_examined =
      std::ranges::all_of(values.slots, [](const spool::SlotValues& slot) { return slot.after.pieces.empty(); });
  for (const spool::SlotValues& slot : values.slots) {
    if (slot.after.pieces.empty()) continue;
    const Snapshot after{0, slot.slot, Moment::After, value_of(spool, slot, slot.after)};
    result.snapshots.push_back(after);
    const Changes changes = find_changes(spool, slot, after.value);
    for (const ByteRange& range : changes.ranges) result.changes.emplace_back(slot.slot, range);
    const bool is_typed = !slot.dtype.empty() && !(after.value.is_guess && changes.seem_of_another_type());
    if (is_typed) add_faults(changes, after, bindings.at(slot.slot), is_spread, was_given_some, result);
    is_examined |= is_typed;
    if (!is_typed && !changes.ranges.empty())
      writer_.add_loss({"untyped", 1, "written buffers of no known element type were not searched for NaN or Inf"});
  }
  examined_passes_ += is_examined ? 1 : 0;
  if (had_faults || fault_counts_[Severity::Fault] == 0) return result;

  for (const spool::SlotValues& slot : values.slots) {
    for (const spool::Kept* kept : {&slot.before, &slot.after}) {
      if (kept->pieces.empty()) continue;
      if (Value& value = value_of(spool, slot, *kept); !value.has_bytes)
        keep_bytes(value, load(spool, slot, *kept), *kept, true);
    }
  }
  return result;
}

void SnapshotTaker::write(Id pass, const PassValues& values) {
  for (const Snapshot& snapshot : values.snapshots)
    writer_.add_snapshot(pass, snapshot.slot, snapshot.moment, snapshot.value.id);
  for (const auto& [slot, range] : values.changes) writer_.add_change(pass, slot, range);
  for (Fault fault : values.faults) {
    fault.pass = pass;
    writer_.add_fault(fault);
  }
}

}  // namespace wg::capture
