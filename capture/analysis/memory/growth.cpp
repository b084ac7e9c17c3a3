#include "capture/analysis/memory/growth.h"

#include <algorithm>

#include "capture/analysis/time/iterations.h"

namespace wg::capture {
namespace {

constexpr int64_t kMostIterationSamples = 1000;

std::vector<IterationMemory> iterations_of_passes(const Reader& reader, Id device, const Progress& progress) {
  const Id process = device > 0 && device <= std::ssize(reader.devices()) ? reader.devices()[device - 1].process : 0;
  std::vector<IterationRun> runs = read_iteration_runs(reader);
  if (runs.empty() && !find_iterations(reader, progress).all.empty()) runs = measure_iterations(reader, progress).runs;
  std::erase_if(runs, [&](const IterationRun& run) { return run.process != process || run.length < 1; });
  const auto count_of = [](const IterationRun& run) { return (run.last_pass - run.first_pass + 1) / run.length; };
  int64_t total = 0;
  for (const IterationRun& run : runs) total += std::clamp<int64_t>(count_of(run), 0, INT32_MAX);
  const int64_t stride = total / kMostIterationSamples + 1;
  std::vector<IterationMemory> iterations;
  int64_t place = 0;  // In the run at hand.
  for (const IterationRun& run : runs) {
    const int64_t count = std::clamp<int64_t>(count_of(run), 0, INT32_MAX);
    for (; place < count; place += stride) {
      const int64_t end_ns = call_time_ns(reader, run.first_pass + (place + 1) * run.length - 1);
      if (iterations.empty() || end_ns > iterations.back().end_ns)
        iterations.push_back({run.first_number + place, end_ns});
    }
    place -= count;
  }
  return iterations;
}

// A stack that allocates once in each iteration recurs throughout and evenly, where a layer's comes in bursts. Of
// those, most have the same count.
std::optional<Id> stack_of_each_iteration(const Reader& reader, const SweepBounds& bounds, const Progress& progress) {
  struct Recurrence {
    int64_t count = 0;
    Id first = 0;
    Id last = 0;
    Id least_gap = INT64_MAX;
  };
  std::map<Id, Recurrence> stacks;
  Id longest = 0;
  sweep_memory(reader, bounds, progress, [&](const MemoryChange& change) {
    const Allocation& allocation = change.allocation;
    if (change.bytes < 0 || !is_in_use(allocation) || allocation.stack == 0) return;
    Recurrence& stack = stacks[allocation.stack];
    if (stack.count++ == 0) {
      stack.first = allocation.id;
    } else {
      stack.least_gap = std::min(stack.least_gap, allocation.id - stack.last);
    }
    stack.last = allocation.id;
    longest = std::max(longest, stack.last - stack.first);
  });
  std::map<int64_t, std::map<Id, Id>> by_count;  // And then by their first allocations.
  for (const bool needs_even_gaps : {true, false}) {
    for (const auto& [stack, seen] : stacks) {
      const Id span = seen.last - seen.first;
      if (seen.count > 1 && span >= longest / 2 && (!needs_even_gaps || seen.least_gap >= span / (seen.count - 1) / 2))
        by_count[seen.count][seen.first] = stack;
    }
    if (by_count.empty()) continue;
    const auto commonest =
        std::ranges::max_element(by_count, {}, [](const auto& one) { return std::pair(one.second.size(), one.first); });
    return (needs_even_gaps ? commonest : by_count.begin())->second.begin()->second;
  }
  return std::nullopt;
}

std::vector<IterationMemory> iterations_of_allocations(const Reader& reader, const SweepBounds& bounds,
                                                       const Progress& progress) {
  const std::optional<Id> marker = stack_of_each_iteration(reader, bounds, progress);
  if (!marker) return {};
  std::vector<IterationMemory> iterations;
  int64_t started = 0;
  int64_t stride = 1;
  // Each ends as the next starts. The last has no such end, and is left out.
  sweep_memory(reader, bounds, progress, [&](const MemoryChange& change) {
    if (change.bytes < 0 || !is_in_use(change.allocation) || change.allocation.stack != *marker) return;
    if (started > 0 && (started - 1) % stride == 0) iterations.push_back({started, change.time_ns - 1});
    ++started;
    if (std::ssize(iterations) <= kMostIterationSamples) return;
    stride *= 2;
    std::erase_if(iterations, [&](const IterationMemory& one) { return (one.number - 1) % stride != 0; });
  });
  return iterations;
}

// Of one stack's live allocations, as seen at the end of each iteration after the first.
struct StackTrend {
  int64_t pending_bytes = 0;
  int64_t pending_count = 0;
  bool is_pending = false;
  int64_t count = 0;
  int64_t risen_bytes = 0;
  int64_t fallen_bytes = 0;
  int64_t rise_count = 0;
  size_t first_rise = 0;
  size_t last_rise = 0;
  int64_t first_rise_bytes = 0;
  int64_t count_at_first_rise = 0;
  Allocation example;  // The last that outlasted an iteration.

  void settle(size_t iteration) {
    const int64_t bytes = std::exchange(pending_bytes, 0);
    const int64_t added = std::exchange(pending_count, 0);
    is_pending = false;
    if (iteration == 0) return;
    count += added;
    (bytes > 0 ? risen_bytes : fallen_bytes) += std::abs(bytes);
    if (bytes <= 0) return;
    if (rise_count++ == 0)
      std::tie(first_rise, first_rise_bytes, count_at_first_rise) = std::tuple(iteration, bytes, count);
    last_rise = iteration;
  }

  // It rises again and again, gives little back, and has not stopped by the end.
  bool grows(size_t iteration_count) const {
    constexpr int64_t kLeastRises = MemoryGrowth::kLeastIterations - 1;
    if (rise_count < kLeastRises || fallen_bytes > risen_bytes / 4) return false;
    const size_t spacing = (last_rise - first_rise) / (rise_count - 1);
    return iteration_count - 1 - last_rise <= 2 * spacing;
  }
};

std::vector<GrowingLine> list_growing_lines(const std::unordered_map<Id, StackTrend>& trends,
                                            const std::vector<IterationMemory>& iterations, MemoryOwners& owners) {
  std::vector<GrowingLine> stacks;
  for (const auto& entry : trends) {
    const StackTrend& trend = entry.second;
    if (!trend.grows(iterations.size())) continue;
    const int64_t bytes = trend.risen_bytes - trend.fallen_bytes;
    const int64_t span = std::max<int64_t>(iterations[trend.last_rise].number - iterations[trend.first_rise].number, 1);
    const int64_t later_bytes = std::max<int64_t>(bytes - trend.first_rise_bytes, 0);
    stacks.push_back({owners.of(trend.example), bytes, trend.count, double(later_bytes) / double(span),
                      2 * (trend.count - trend.count_at_first_rise) >= trend.rise_count});
  }
  const auto fastest_first = [](std::vector<GrowingLine>& list) {
    std::ranges::sort(list, {},
                      [](const GrowingLine& one) { return std::pair(-one.bytes_per_iteration, one.owner.stack); });
  };
  fastest_first(stacks);
  std::vector<GrowingLine> lines;
  std::unordered_map<std::string, size_t> places;
  for (const GrowingLine& stack : stacks) {
    const auto [place, is_new] = places.try_emplace(name_by(stack.owner, MemoryBy::Line), lines.size());
    GrowingLine& line = is_new ? lines.emplace_back(GrowingLine{stack.owner}) : lines[place->second];
    line.bytes += stack.bytes;
    line.count += stack.count;
    line.piles_up |= stack.piles_up;
    line.bytes_per_iteration += stack.bytes_per_iteration;
  }
  fastest_first(lines);
  return lines;
}

}  // namespace

MemoryGrowth find_growth(const Reader& reader, Id device, const Progress& progress, Id first_allocation) {
  SweepBounds bounds{.device = device, .first_allocation = first_allocation};
  MemoryGrowth growth{iterations_of_passes(reader, device, progress)};
  std::vector<IterationMemory>& iterations = growth.iterations;
  if (iterations.size() < 2) iterations = iterations_of_allocations(reader, bounds, progress);
  const auto leave_out_earlier = [&](const Allocation& first) {
    std::erase_if(iterations, [&](const IterationMemory& one) { return one.end_ns < first.start_ns; });
    return false;
  };
  for_each_allocation(reader, leave_out_earlier, first_allocation);
  if (iterations.empty()) return growth;

  std::unordered_map<Id, StackTrend> trends;
  std::vector<StackTrend*> pending;
  size_t current = 0;
  int64_t live_bytes = 0;
  int64_t outside_bytes = 0;
  bool has_pool = false;
  const auto end_iterations_before = [&](int64_t time_ns) {
    for (; current < iterations.size() && iterations[current].end_ns < time_ns; ++current) {
      for (StackTrend* trend : pending) trend->settle(current);
      pending.clear();
      iterations[current].live_bytes = live_bytes;
      iterations[current].outside_bytes = outside_bytes;
      if (current + 1 < iterations.size()) iterations[current + 1].peak_bytes = live_bytes;
    }
  };
  bounds.until_ns = iterations.back().end_ns;
  sweep_memory(reader, bounds, progress, [&](const MemoryChange& change) {
    const Allocation& allocation = change.allocation;
    end_iterations_before(change.time_ns);
    // All that came before a pool's first block lies outside it.
    if (allocation.level == MemoryLevel::Framework && !std::exchange(has_pool, true)) {
      outside_bytes = std::exchange(live_bytes, 0);
      for (IterationMemory& earlier : iterations) earlier = {earlier.number, earlier.end_ns, 0, 0, earlier.live_bytes};
    }
    if (!is_in_use(allocation) || current == iterations.size()) return;
    IterationMemory& iteration = iterations[current];
    (has_pool && allocation.level == MemoryLevel::Driver ? outside_bytes : live_bytes) += change.bytes;
    iteration.peak_bytes = std::max(iteration.peak_bytes, live_bytes);
    StackTrend& trend = trends[allocation.stack];
    trend.pending_bytes += change.bytes;
    trend.pending_count += change.bytes > 0 ? 1 : -1;
    if (!std::exchange(trend.is_pending, true)) pending.push_back(&trend);
    if (change.bytes > 0 && allocation.end_ns > iteration.end_ns) trend.example = allocation;
  });
  end_iterations_before(INT64_MAX);
  MemoryOwners owners(reader, device, has_pool);
  growth.lines = list_growing_lines(trends, iterations, owners);
  return growth;
}

std::optional<int64_t> iteration_at(const MemoryGrowth& growth, int64_t time_ns) {
  const auto found = std::ranges::lower_bound(growth.iterations, time_ns, {}, &IterationMemory::end_ns);
  return found != growth.iterations.end() ? std::optional(found->number) : std::nullopt;
}

}  // namespace wg::capture
