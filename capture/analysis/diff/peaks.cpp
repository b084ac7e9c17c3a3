#include "capture/analysis/diff/peaks.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/diff/missing_work.h"
#include "capture/analysis/memory/memory_words.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

bool knows_memory(const Reader& reader) { return !reader.tensors().empty() || count_allocations(reader) > 0; }

Holdings holdings_at_peak(const Reader& reader, const Progress& progress) {
  const std::vector<DevicePeaks> devices = find_peaks(reader, progress);
  if (devices.empty()) return find_planned_peak(reader).holdings;
  return holdings_at(reader, devices.front().device, devices.front().peak().time_ns);
}

std::vector<ShareChange> changed_shares(const Both<Holdings>& holdings, MemoryBy by) {
  std::map<std::string, Both<int64_t>> bytes;
  for (const size_t side : {kA, kB}) {
    for (const MemoryShare& share : share_out(holdings[side], by, true)) bytes[share.name][side] = share.bytes;
  }
  std::vector<ShareChange> changes;
  for (const auto& [name, both] : bytes) {
    if (both[kA] != both[kB]) changes.push_back({name, both});
  }
  std::ranges::stable_sort(changes, std::greater{},
                           [](const ShareChange& one) { return std::abs(one.bytes[kB] - one.bytes[kA]); });
  return changes;
}

std::string describe_bytes_change(const Both<int64_t>& bytes) {
  const std::string change = bytes[kA] > 0 ? " (" + format_change(double(bytes[kB]) / double(bytes[kA]) - 1) + ")" : "";
  return fmt::format("{} → {}{}", format_bytes(bytes[kA]), format_bytes(bytes[kB]), change);
}

std::string name_largest_changes(const std::vector<ShareChange>& changes) {
  std::vector<std::string> parts;
  for (const ShareChange& change : std::span(changes).first(std::min<size_t>(changes.size(), 3))) {
    const int64_t bytes = change.bytes[kB] - change.bytes[kA];
    parts.push_back(fmt::format("{} {}{}", change.name, bytes < 0 ? '-' : '+', format_bytes(std::abs(bytes))));
  }
  return join(parts, ", ");
}

std::optional<OutOfMemory> fatal_refusal(const Reader& reader) {
  std::vector<OutOfMemory> errors = find_out_of_memory(reader);
  if (errors.empty() || !errors.front().is_fatal) return std::nullopt;
  return std::move(errors.front());
}

std::string why_peak_may_be_higher(const Readers& readers, size_t side) {
  const Reader& reader = *readers[side];
  for (const Loss& loss : reader.losses()) {
    if (loss.kind == "allocations") return fmt::format("in {}, {}", reader.path(), loss.detail);
  }
  const std::string part = reader.info("part");
  return part.empty() || part == readers[1 - side]->info("part") ? ""
                                                                 : fmt::format("{} has only {}", reader.path(), part);
}

}  // namespace

std::optional<PeakDiff> diff_peaks(const Readers& readers, const Progress& progress) {
  if (!knows_memory(*readers[kA]) || !knows_memory(*readers[kB])) return std::nullopt;
  const Both<Holdings> holdings{holdings_at_peak(*readers[kA], progress), holdings_at_peak(*readers[kB], progress)};
  return PeakDiff{{holdings[kA].bytes, holdings[kB].bytes},
                  {holdings[kA].outside_bytes, holdings[kB].outside_bytes},
                  changed_shares(holdings, MemoryBy::Kind),
                  changed_shares(holdings, MemoryBy::Module)};
}

std::string summarise(const PeakDiff& diff) {
  if (diff.kinds.empty()) return fmt::format("The same peak, {}.", format_bytes(diff.peak_bytes[kA]));
  std::string text =
      fmt::format("Peak {}: {}.", describe_bytes_change(diff.peak_bytes), name_largest_changes(diff.kinds));
  if (diff.modules.size() > 1) text += fmt::format(" By module: {}.", name_largest_changes(diff.modules));
  return text;
}

Gate memory_gate(const Readers& readers, const std::optional<PeakDiff>& diff, double percent) {
  using Outcome = Gate::Outcome;
  if (fatal_refusal(*readers[kA])) return {Outcome::Unjudged, readers[kA]->path() + " ran out of memory"};
  if (const std::optional<OutOfMemory> error = fatal_refusal(*readers[kB]))
    return {Outcome::Failed,
            fmt::format("{} ran out of memory, asking for {}", readers[kB]->path(), format_bytes(error->refusal.size))};
  if (!diff) {
    return {Outcome::Unjudged, fmt::format("{} holds no allocations: record it with --memory",
                                           readers[knows_memory(*readers[kA]) ? kB : kA]->path())};
  }
  if (std::string why = why_ended_badly(readers); !why.empty()) return {Outcome::Unjudged, std::move(why)};
  const auto is_over = [&](const Both<int64_t>& bytes) {
    return double(bytes[kB] - bytes[kA]) * 100 > percent * double(bytes[kA]);
  };
  const Both<int64_t> all{diff->peak_bytes[kA] + diff->outside_bytes[kA],
                          diff->peak_bytes[kB] + diff->outside_bytes[kB]};
  const bool fails_by_outside = !is_over(diff->peak_bytes) && is_over(all);
  const bool fails = fails_by_outside || is_over(diff->peak_bytes);
  std::string reason = fails_by_outside ? "with what lies outside the pool, the peak went " + describe_bytes_change(all)
                                        : "the peak went " + describe_bytes_change(diff->peak_bytes);
  // A higher peak in A would undo a failure, and one in B a pass.
  if (const std::string doubt = why_peak_may_be_higher(readers, fails ? kA : kB); !doubt.empty())
    return {Outcome::Unjudged, fmt::format("{}, but {}", reason, doubt)};
  return {fails ? Outcome::Failed : Outcome::Passed, std::move(reason)};
}

}  // namespace wg::capture
