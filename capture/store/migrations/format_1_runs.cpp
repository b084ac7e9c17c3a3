#include "capture/store/migrations/format_1_runs.h"

#include "capture/store/chunks.h"
#include "capture/store/reader.h"

namespace wg::capture::format_1 {

RunFinder::RunFinder(const Database& database) : database_(database) {
  for (Statement row = database.query("SELECT pass, slot, kind, severity, element, count FROM fault ORDER BY id");
       row.step();) {
    const Fault fault{.kind = row.text(2),
                      .severity = static_cast<Severity>(std::clamp<int64_t>(row.integer(3), 0, 2)),
                      .element = row.integer(4),
                      .count = row.integer(5)};
    has_positive_infinity_ |= fault.kind == "inf" && fault.severity == Severity::Fault;
    faults_.emplace(std::pair(row.integer(0), row.integer(1)), fault);
  }
}

std::vector<SpecialRun> RunFinder::search(const Value& value, const FloatLayout& layout,
                                          const std::vector<ByteRange>& ranges, Magnitudes* magnitudes) const {
  constexpr int64_t kWindow = Reader::kChunkSize;
  constexpr int64_t kMostSampled = int64_t{1} << 18;
  RunCollector found;
  std::vector<std::byte> window;
  int64_t window_start = -1;
  // Changes were found in the declared type, which may be narrower than the floats.
  const int64_t width = std::max<int64_t>(layout.widest(), 1);
  int64_t offset = 0;
  for (const ByteRange& range : ranges) {
    const int64_t end = std::min(round_up(range.offset + range.size, width), value.size());
    for (offset = std::max(offset, range.offset / width * width); offset < end;) {
      if (offset / kWindow * kWindow != window_start) {
        window_start = offset / kWindow * kWindow;
        window.resize(std::min(kWindow, value.size() - window_start));
        read_chunks(database_, value.id, value.size(), window_start, window);
      }
      const ByteSpan bytes =
          ByteSpan(window).subspan(offset - window_start, std::min(end, window_start + kWindow) - offset);
      layout.find_specials(offset, bytes, found);
      if (magnitudes != nullptr && magnitudes->sampled < kMostSampled)
        layout.count_magnitudes(offset, bytes, *magnitudes);
      offset += std::ssize(bytes);
    }
  }
  return found.runs();
}

std::vector<SpecialRun> RunFinder::written_by_faults(Id pass, const SlotFacts& slot, const Value& after) const {
  std::vector<SpecialRun> runs;
  const int64_t width = size_in_bytes(after.dtype, 1);
  const int64_t elements = after.size() / width;
  for (auto [entry, stop] = faults_.equal_range({pass, slot.binding.slot}); entry != stop; ++entry) {
    const Fault& fault = entry->second;
    const int64_t first = fault.element.value_or(-1);
    const int64_t count = fault.count;
    if (first < 0 || count < 1 || count > elements - first) continue;
    // Of two notes of a spread, the first is of the NaNs.
    const bool is_nan =
        fault.kind == "nan" || (fault.kind == "spread" && runs.empty() && after.stats.nan_count >= count);
    const bool is_negative = fault.kind == "inf" && fault.severity == Severity::Note;
    const Special kind = is_nan ? Special::Nan : (is_negative ? Special::NegativeInf : Special::Inf);
    // The others may lie as far on as the changes go.
    const int64_t changes_end = slot.changes.empty() ? 0 : slot.changes.back().offset + slot.changes.back().size;
    const int64_t end = std::max((first + count) * width, count == 1 ? 0 : std::min(changes_end, after.size()));
    runs.push_back({kind, after.dtype, first * width, end - first * width, count});
  }
  return runs;
}

std::vector<SpecialRun> RunFinder::from_statistics(const Value& value, const std::vector<SpecialRun>& written) const {
  const TensorStats& stats = value.stats;
  std::vector<SpecialRun> runs = written;
  const auto add_rest = [&](Special kind, int64_t count) {
    for (const SpecialRun& run : written) count -= run.is_nan() == (kind == Special::Nan) ? run.count : 0;
    if (count < 1 || count > value.size()) return;
    // Bytes of another type give numbers of every size.
    const bool is_noise = value.is_guess && std::max(-stats.min, stats.max) > largest_of(value.dtype) / 1.01;
    const SpecialRun rest{is_noise ? Special::OddNan : kind, value.dtype, 0, value.size(), count, false};
    const auto same_key = [&](const SpecialRun& run) { return run.kind == rest.kind && run.offset == 0; };
    if (std::ranges::none_of(runs, same_key)) runs.push_back(rest);
  };
  add_rest(Special::Nan, stats.nan_count);
  add_rest(has_positive_infinity_ ? Special::Inf : Special::NegativeInf, stats.inf_count);
  return runs;
}

}  // namespace wg::capture::format_1
