#include "capture/analysis/memory/history.h"

#include <algorithm>

#include "capture/analysis/time/module_tree.h"

namespace wg::capture {
namespace {

std::string series_name(const MemoryOwner& owner, MemoryBy by) {
  std::string name = name_by(owner, by);
  return by == MemoryBy::Module && name == owner.module ? with_numbers_folded(name) : name;
}

void halve_columns(std::vector<MemoryColumn>& columns) {
  for (size_t i = 0; i < columns.size() / 2; ++i) {
    const int64_t first_ns = columns[2 * i].first_ns;
    columns[i] = columns[2 * i + (columns[2 * i + 1].live_bytes > columns[2 * i].live_bytes ? 1 : 0)];
    columns[i].first_ns = first_ns;
  }
  columns.resize(columns.size() / 2);
}

}  // namespace

size_t MemorySeries::place_of(const MemoryOwner& owner) const {
  return std::ranges::find(names, series_name(owner, by)) - names.begin();
}

MemorySeries choose_series(const Reader& reader, const DevicePeaks& device, MemoryBy by,
                           const std::vector<std::string>& wanted, const Progress& progress) {
  struct Tally {
    std::string name;
    int64_t bytes = 0;
    int64_t peak_bytes = 0;
    double byte_time = 0;
  };
  MemoryOwners owners(reader, device.device, device.has_pool());
  std::map<std::string, Tally> by_name;
  std::unordered_map<const MemoryOwner*, Tally*> by_owner;
  sweep_memory(reader, {.device = device.device}, progress, [&](const MemoryChange& change) {
    const Allocation& allocation = change.allocation;
    if (!is_in_use(allocation)) return;
    const MemoryOwner& owner = owners.of(allocation);
    Tally*& tally = by_owner[&owner];
    if (tally == nullptr) tally = &by_name[series_name(owner, by)];
    tally->peak_bytes = std::max(tally->peak_bytes, tally->bytes += change.bytes);
    const int64_t end_ns = std::min(allocation.end_ns, device.last_ns);
    if (change.bytes > 0) tally->byte_time += double(change.bytes) * double(end_ns - allocation.start_ns);
  });
  std::vector<Tally> tallies;
  tallies.reserve(by_name.size());
  for (const auto& [name, tally] : by_name) tallies.push_back({name, 0, tally.peak_bytes, tally.byte_time});
  std::ranges::stable_sort(tallies, std::greater{}, [&](const Tally& one) {
    return std::pair(std::ranges::count(wanted, one.name), one.peak_bytes);
  });
  tallies.resize(std::min(tallies.size(), MemorySeries::kMost));
  std::ranges::stable_sort(tallies, std::greater{},
                           [](const Tally& one) { return one.byte_time / std::max(double(one.peak_bytes), 1.0); });
  MemorySeries series{by};
  std::ranges::transform(tallies, std::back_inserter(series.names), &Tally::name);
  return series;
}

std::vector<MemoryColumn> trace_memory(const Reader& reader, const DevicePeaks& device, const MemorySeries& series,
                                       int64_t from_ns, int64_t until_ns, size_t least_columns,
                                       const Progress& progress) {
  MemoryOwners owners(reader, device.device, device.has_pool());
  std::unordered_map<const MemoryOwner*, size_t> places;
  std::vector<MemoryColumn> columns;
  MemoryColumn now;
  int64_t per_column = 1;
  int64_t room = 0;  // In the last column.
  sweep_memory(reader, {.device = device.device, .until_ns = until_ns}, progress, [&](const MemoryChange& change) {
    const Allocation& allocation = change.allocation;
    if (allocation.level == MemoryLevel::Driver) now.driver_bytes += change.bytes;
    if (!is_in_use(allocation)) return;
    const MemoryOwner& owner = owners.of(allocation);
    const auto [place, is_new] = places.try_emplace(&owner);
    if (is_new) place->second = series.place_of(owner);
    now.bytes[place->second] += change.bytes;
    now.live_bytes += change.bytes;
    if (change.bytes < 0 || change.time_ns < from_ns) return;
    now.time_ns = change.time_ns;
    if (room == 0) {
      if (columns.size() == 2 * least_columns) {
        halve_columns(columns);
        per_column *= 2;
      }
      now.first_ns = change.time_ns;
      columns.push_back(now);
      room = per_column;
    }
    --room;
    if (now.live_bytes > columns.back().live_bytes) columns.back() = now;
  });
  return columns;
}

}  // namespace wg::capture
