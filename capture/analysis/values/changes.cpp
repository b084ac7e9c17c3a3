#include "capture/analysis/values/changes.h"

#include <algorithm>

#include "capture/analysis/values/references.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {

std::vector<ElementRange> changed_elements(const std::vector<ByteRange>& changes, const Value& value) {
  const int64_t bits = bits_of(value.dtype);
  std::vector<ElementRange> ranges;
  for (const ByteRange& change : changes) {
    const auto bit_of = [&](int64_t byte) { return std::clamp<int64_t>(byte, 0, value.size()) * 8; };
    const ElementRange range{
        bit_of(change.offset) / bits,
        std::min(divide_up(bit_of(change.offset + change.size), bits), element_count(value.shape))};
    if (range.first >= range.end) continue;
    if (!ranges.empty() && range.first <= ranges.back().end) {
      ranges.back().end = std::max(ranges.back().end, range.end);
    } else {
      ranges.push_back(range);
    }
  }
  return ranges;
}

int64_t changed_bytes(const std::vector<ByteRange>& changes) {
  int64_t bytes = 0;
  for (const ByteRange& change : changes) {
    if (__builtin_add_overflow(bytes, change.size, &bytes)) return INT64_MAX;
  }
  return bytes;
}

std::string describe_changes(const std::vector<ByteRange>& changes) {
  if (changes.empty()) return "nothing";
  return format_bytes(changed_bytes(changes)) +
         (changes.size() > 1 ? fmt::format(" in {} ranges", changes.size()) : "");
}

std::string why_no_bindings(const Reader& reader, Id launch) {
  if (reader.command("program").empty() && !reader.has_buffers())
    return "This capture holds times alone. Record its program with --buffers to see buffers.";
  return reader.kernel(reader.launch(launch).kernel).api == "cuda"
             ? "A CUDA launch's parameters and bindings are read only where --buffers chooses it, outside any graph."
             : "The kernel binds nothing that can be followed, or the losses say what was missed.";
}

const Snapshot* latest_snapshot(const std::vector<Snapshot>& snapshots, int64_t slot) {
  const auto next = std::ranges::upper_bound(snapshots, slot, {}, &Snapshot::slot);
  return next != snapshots.begin() && next[-1].slot == slot ? &next[-1] : nullptr;
}

bool has_changes(const std::vector<Snapshot>& snapshots, int64_t slot) {
  const Snapshot* latest = latest_snapshot(snapshots, slot);
  return latest != nullptr && latest != snapshots.data() && latest[-1].slot == slot;
}

Value change_of(const Reader& reader, Id pass, int64_t slot, std::string_view layout, const Progress& progress) {
  const auto value_at = [&](Moment moment) {
    const std::optional<Snapshot> snapshot = reader.snapshot(pass, slot, moment);
    if (!snapshot || !snapshot->value.has_bytes) {
      throw bad_input(
          "the bytes of slot {} {} pass {} were not kept; run again with --buffers all, or a larger --budget", slot,
          name_of(moment), pass);
    }
    return layout.empty() ? snapshot->value : reinterpret(reader, snapshot->value, layout, progress);
  };
  const Value after = value_at(Moment::After);
  Value change = difference(reader, after, value_at(Moment::Before), progress);
  change.is_guess = after.is_guess;
  return change;
}

}  // namespace wg::capture
