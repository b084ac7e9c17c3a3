#include "capture/analysis/memory/out_of_memory.h"

#include <algorithm>

namespace wg::capture {
namespace {

// A pool that the driver refuses gives its unused memory back, asks again, and only then refuses the program.
bool is_same_request(const Refusal& earlier, const Refusal& later) {
  return earlier.device == later.device && earlier.stack == later.stack && earlier.scope == later.scope;
}

Id process_of_device(const Reader& reader, Id device) {
  return device > 0 && device <= std::ssize(reader.devices()) ? reader.devices()[device - 1].process : 0;
}

// Those of its own process, among the capture's last ones.
int64_t count_later_passes(const Reader& reader, const Refusal& refusal, int64_t most) {
  constexpr Id kLookedAt = 4096;
  if (reader.runs().empty()) return 0;
  const Id last = reader.runs().front().pass_count;
  if (last < 1) return 0;
  const Id process = process_of_device(reader, refusal.device);
  const std::vector<Queue>& queues = reader.queues();
  const std::vector<Pass> passes = reader.passes(std::max<Id>(last - kLookedAt, 1), last);
  int64_t count = 0;
  for (auto pass = passes.rbegin(); pass != passes.rend() && count < most; ++pass) {
    const bool is_own = pass->queue < 0 || pass->queue >= std::ssize(queues) || queues[pass->queue].process == process;
    if (is_own && pass->start_ns > refusal.time_ns && call_time_ns(reader, pass->id) > refusal.time_ns) ++count;
  }
  return count;
}

int64_t count_later_allocations(const Reader& reader, const Refusal& refusal, int64_t most) {
  int64_t count = 0;
  const auto look = [&](const Allocation& allocation) {
    if (allocation.device == refusal.device && allocation.start_ns > refusal.time_ns) ++count;
    return true;
  };
  for_each_allocation(reader, look, std::max<Id>(count_allocations(reader) - most + 1, 1));
  return count;
}

// A program that is dying may still clean up.
bool got_no_further(const Reader& reader, const Refusal& refusal) {
  const std::string status = reader.info("exit_status");
  const int64_t enough = status.empty() || status == "0" ? 1 : 32;
  return count_later_passes(reader, refusal, enough) < enough &&
         count_later_allocations(reader, refusal, enough) < enough;
}

std::optional<GrowingLine> large_leak(const Reader& reader, const OutOfMemory& error, const Progress& progress) {
  if (!error.live) return std::nullopt;
  const MemoryGrowth growth = find_recent_growth(reader, error.refusal.device, progress);
  if (growth.lines.empty()) return std::nullopt;
  const Holdings& live = *error.live;
  int64_t held_bytes = 0;
  for (const MemoryShare& share : share_out(live, MemoryBy::Line)) {
    const auto is_it = [&](const GrowingLine& line) { return name_by(line.owner, MemoryBy::Line) == share.name; };
    if (std::ranges::any_of(growth.lines, is_it)) held_bytes += share.bytes;
  }
  return held_bytes >= (live.bytes + live.outside_bytes) / 10 ? std::optional(growth.lines.front()) : std::nullopt;
}

}  // namespace

std::optional<int64_t> OutOfMemory::fragmented_bytes() const {
  const bool is_stated = refusal.pool_reserved != Refusal::kUnknown;
  if (!is_stated && !(live && live->reserved_bytes > 0)) return std::nullopt;
  const int64_t unused = is_stated ? refusal.pool_reserved - refusal.pool_allocated : live->gap_bytes();
  return std::max<int64_t>(unused - refusal.graph_bytes, 0);
}

MemoryGrowth find_recent_growth(const Reader& reader, Id device, const Progress& progress) {
  return find_growth(reader, device, progress, std::max<Id>(count_allocations(reader) - kRecentAllocations, 1));
}

std::vector<OutOfMemory> find_out_of_memory(const Reader& reader, const Progress& progress) {
  constexpr size_t kMostPlaces = 4;
  const std::vector<Refusal> refusals = read_refusals(reader);
  std::vector<OutOfMemory> errors;
  for (auto refusal = refusals.rbegin(); refusal != refusals.rend(); ++refusal) {
    const auto known =
        std::ranges::find_if(errors, [&](const OutOfMemory& one) { return is_same_request(*refusal, one.refusal); });
    if (known != errors.end()) {
      known->count += refusal->level == known->refusal.level ? 1 : 0;
    } else if (errors.size() < kMostPlaces) {
      errors.push_back({*refusal});
    }
  }
  const bool has_allocations = !errors.empty() && count_allocations(reader) > 0;
  for (auto error = errors.begin(); error != errors.end(); ++error) {
    const Refusal& refusal = error->refusal;
    error->asker = MemoryOwners(reader, refusal.device, false)
                       .of({.level = refusal.level, .end_ns = 0, .scope = refusal.scope, .stack = refusal.stack});
    const bool is_last = std::none_of(errors.begin(), error,
                                      [&](const OutOfMemory& later) { return later.refusal.device == refusal.device; });
    error->is_fatal = is_last && got_no_further(reader, refusal);
    if (has_allocations) error->live = holdings_at(reader, refusal.device, refusal.time_ns);
    if (is_last) error->leak = large_leak(reader, *error, progress);
  }
  std::ranges::stable_sort(errors, std::greater{}, &OutOfMemory::is_fatal);
  return errors;
}

}  // namespace wg::capture
