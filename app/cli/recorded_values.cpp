#include "app/cli/recorded_values.h"

#include <algorithm>
#include <set>

#include "app/cli/describe.h"
#include "capture/analysis/findings.h"
#include "capture/analysis/values/changes.h"
#include "capture/store/snapshot_passes.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {

using namespace capture;

void list_snapshots(const Reader& reader, bool json) {
  constexpr size_t kMostPasses = 1000;
  const std::vector<Id> passes = passes_with_snapshots(reader);
  const size_t listed = std::min(passes.size(), kMostPasses);
  Table table({">Pass", ">Slot", "Role", "Type", ">Min", ">Max", ">NaN", ">Inf", "Kept", "Changed", "Name", "Kernel"});
  std::vector<Json> rows;
  for (const Id pass : std::span(passes).first(listed)) {
    const Pass record = reader.pass(pass);
    const Launch& launch = reader.launch(record.launch);
    const std::vector<Snapshot> snapshots = reader.snapshots(pass);
    for (const Binding& binding : reader.bindings(record)) {
      const Snapshot* snapshot = latest_snapshot(snapshots, binding.slot);
      if (snapshot == nullptr) continue;
      if (json) {
        rows.push_back(to_json(*snapshot).with(
            {{"role", binding.role}, {"kernel", launch.name}, {"name", slot_name(reader, binding)}}));
        continue;
      }
      const TensorStats& stats = snapshot->value.stats;
      table.add({std::to_string(pass), std::to_string(binding.slot), binding.role, format_layout(snapshot->value),
                 format_statistic(stats.min), format_statistic(stats.max), std::to_string(stats.nan_count),
                 std::to_string(stats.inf_count), snapshot->value.has_bytes ? "bytes" : "stats",
                 has_changes(snapshots, binding.slot) ? describe_changes(reader.changes(pass, binding.slot)) : "-",
                 slot_name(reader, binding), launch.name});
    }
  }
  if (json) {
    return Json::object({{"tensors", Json::array(std::vector<Json>())},
                         {"snapshots", Json::array(rows)},
                         {"passes_left_out", passes.size() - listed}})
        .print();
  }
  if (passes.empty()) return print_line("No values were kept: record again with --buffers all.");
  table.print();
  if (listed < passes.size()) {
    print_line(fmt::format("and {} more, from pass {} on: `warpglass passes {} --pass ID` shows any",
                           passes.size() - listed, passes[listed], shell_quoted(reader.path())));
  }
}

Snapshot last_snapshot_named(const Reader& reader, const std::string& name) {
  const auto is_named = [&](const Binding& binding) {
    return binding.name == name || slot_name(reader, binding) == name || buffer_name(reader, binding.buffer) == name;
  };
  const std::vector<Id> passes = passes_with_snapshots(reader);
  std::set<Id> lists_without_it;
  for (auto id = passes.rbegin(); id != passes.rend(); ++id) {
    const Pass pass = reader.pass(*id);
    if (lists_without_it.contains(pass.bindings)) continue;
    std::vector<Binding> bindings = reader.bindings(pass);
    std::erase_if(bindings, std::not_fn(is_named));
    if (bindings.empty()) {
      lists_without_it.insert(pass.bindings);
      continue;
    }
    const std::vector<Snapshot> snapshots = reader.snapshots(pass.id);
    const Snapshot* found = nullptr;
    for (const Binding& binding : bindings) {
      const Snapshot* snapshot = latest_snapshot(snapshots, binding.slot);
      if (snapshot != nullptr && (found == nullptr || snapshot->moment > found->moment)) found = snapshot;
    }
    if (found != nullptr) return *found;
  }
  const auto binds_it = [&](const Launch& launch) { return std::ranges::any_of(reader.bindings(launch), is_named); };
  if (std::ranges::any_of(reader.launches(), binds_it))
    throw bad_input("no values of '{}' were kept; record again with --buffers all", name);
  throw bad_input(
      "there is no binding or buffer '{}' with values; `warpglass tensor {}` lists the slots that have some", name,
      shell_quoted(reader.path()));
}

void print_changes(const std::vector<ByteRange>& changes) {
  constexpr size_t kMostRanges = 6;
  std::vector<std::string> ranges;
  for (const ByteRange& range : std::span(changes).first(std::min(changes.size(), kMostRanges)))
    ranges.push_back(fmt::format("{} to {}", range.offset, range.offset + range.size - 1));
  if (changes.size() > kMostRanges) ranges.emplace_back("…");
  print_line(fmt::format("The pass changed {}{}{}.", describe_changes(changes), changes.empty() ? "" : ": bytes ",
                         join(ranges, ", ")));
}

void print_wrapped(const Reader& reader, const capture::Value& value, int64_t element) {
  constexpr int64_t kSide = 8;
  const int64_t count = element_count(value.shape);
  const int64_t first = element / kSide * kSide;
  const Tensor part = read_region(reader, value, {.wrap = kSide}, {.row = first / kSide, .rows = kSide});
  const int64_t end = std::min(count, first + part.count());
  Table table(std::vector<std::string>(kSide + 1, ">"));
  for (int64_t start = first; start < end; start += kSide) {
    std::vector<std::string> cells{fmt::format("[{}]", start)};
    for (int64_t i = start; i < std::min(end, start + kSide); ++i) cells.push_back(format_element(part, i - first));
    table.add(std::move(cells));
  }
  if (end < count) table.add({"…"});
  print_line();
  table.print();
}

}  // namespace wg::cli
