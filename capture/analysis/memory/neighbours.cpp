#include "capture/analysis/memory/neighbours.h"

#include <algorithm>
#include <map>
#include <set>

namespace wg::capture {
namespace {

bool overlap(const Binding& one, const Binding& other) {
  return one.buffer != 0 && one.buffer == other.buffer && one.offset < other.offset + other.size &&
         other.offset < one.offset + one.size;
}

// Offers the passes beyond one, nearest first, until `take` returns true.
void search_from(const Timeline& timeline, Id from, int direction,
                 const std::function<bool(const TimelinePass&)>& take) {
  constexpr int64_t kLongestReach = 16384;
  for (int64_t reach = 64; from >= timeline.first_pass() && from <= timeline.last_pass();
       from += direction * reach, reach = std::min(2 * reach, kLongestReach)) {
    const std::vector<TimelinePass> passes =
        direction > 0 ? timeline.passes(from + 1, from + reach) : timeline.passes(from - reach, from - 1);
    if (direction > 0 ? std::any_of(passes.begin(), passes.end(), take)
                      : std::any_of(passes.rbegin(), passes.rend(), take))
      return;
  }
}

std::optional<PassSlot> nearest_use(const Reader& reader, const Timeline& timeline, const PassSlot& from,
                                    int direction) {
  constexpr int64_t kBatch = 256;
  constexpr int64_t kFurthest = 64 * kBatch;
  constexpr size_t kMostLists = 2048;
  std::set<Id> unrelated_lists;
  for (int64_t nearest = 1; nearest < kFurthest && unrelated_lists.size() < kMostLists; nearest += kBatch) {
    const Id start = from.pass.id + direction * nearest;
    const Id end = start + direction * (kBatch - 1);
    std::vector<Pass> passes = reader.passes(std::min(start, end), std::max(start, end));
    if (passes.empty()) break;
    if (direction < 0) std::ranges::reverse(passes);
    for (const Pass& pass : passes) {
      if (!unrelated_lists.insert(pass.bindings).second) continue;
      for (const Binding& binding : reader.bindings(pass)) {
        const bool is_wanted = direction < 0 ? binding.written : binding.role != "output";
        if (!is_wanted || !overlap(binding, from.binding)) continue;
        const std::optional<TimelinePass> shown = timeline.find_pass(pass.id);
        return shown ? std::optional(PassSlot{*shown, binding}) : std::nullopt;
      }
    }
  }
  return std::nullopt;
}

// By kernel id.
std::vector<bool> namesakes_of(const Reader& reader, Id kernel) {
  std::vector<bool> is_namesake(reader.kernels().size() + 1);
  for (const Kernel& other : reader.kernels()) is_namesake[other.id] = other.name == reader.kernel(kernel).name;
  return is_namesake;
}

}  // namespace

std::optional<PassSlot> last_writer(const Reader& reader, const Timeline& timeline, const PassSlot& from) {
  return nearest_use(reader, timeline, from, -1);
}

std::optional<PassSlot> next_reader(const Reader& reader, const Timeline& timeline, const PassSlot& from) {
  return nearest_use(reader, timeline, from, 1);
}

std::optional<TimelinePass> next_of_kernel(const Reader& reader, const Timeline& timeline, const TimelinePass& from,
                                           int direction) {
  const std::vector<bool> is_namesake = namesakes_of(reader, reader.launch(from.launch).kernel);
  std::optional<TimelinePass> next;
  search_from(timeline, from.id, direction, [&](const TimelinePass& pass) {
    if (is_namesake[reader.launch(pass.launch).kernel]) next = pass;
    return next.has_value();
  });
  return next;
}

std::vector<int64_t> kernel_samples_ns(const Reader& reader, const Timeline& timeline, Id kernel) {
  const std::vector<bool> is_namesake = namesakes_of(reader, kernel);
  std::vector<bool> is_wanted{false};
  for (const Launch& launch : reader.launches()) is_wanted.push_back(is_namesake[launch.kernel]);
  std::vector<int64_t> samples_ns;
  // Room that is never touched costs nothing, while growing would hold the samples twice.
  samples_ns.reserve(timeline.last_pass() - timeline.first_pass() + 1);
  timeline.for_each_pass({}, [&](const TimelinePass& pass) {
    if (!pass.disturbed && is_wanted[pass.launch]) samples_ns.push_back(pass.duration_ns);
  });
  return samples_ns;
}

std::vector<BoundBuffer> bound_buffers(const Reader& reader, std::span<const TimelinePass> passes) {
  std::map<Id, size_t> places;
  std::vector<BoundBuffer> buffers;
  for (const TimelinePass& pass : passes) {
    for (const Binding& binding : reader.bindings(reader.pass(pass.id))) {
      if (binding.buffer == 0) continue;
      const auto [place, is_new] = places.try_emplace(binding.buffer, buffers.size());
      if (is_new) buffers.push_back({binding.buffer});
      buffers[place->second].uses.push_back({pass, binding});
    }
  }
  return buffers;
}

}  // namespace wg::capture
