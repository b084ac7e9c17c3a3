#include "capture/analysis/time/wall_time.h"

#include <algorithm>
#include <map>

#include "capture/analysis/scopes.h"

namespace wg::capture {
namespace {

bool is_idle(TimeUse use) { return use == TimeUse::AfterWait || use == TimeUse::HostLate; }

// The stack of each pass of the run, from its first on.
std::vector<uint32_t> stacks_of(const Reader& reader, Id run) {
  std::vector<uint32_t> stacks;
  reader.for_each_pass(run, [&](const Pass& pass) { stacks.push_back(static_cast<uint32_t>(pass.stack)); });
  return stacks;
}

}  // namespace

WallTime account_wall_time(const Reader& reader, Id run, const Iterations& iterations, const Progress& progress) {
  WallTime wall{.parts = std::vector<TimeParts>(iterations.all.size())};
  const Timeline timeline(reader, run, progress);
  const std::vector<uint32_t> stacks = stacks_of(reader, run);
  SourceLines lines(reader);
  std::map<std::pair<TimeUse, std::string_view>, IdleLine> idle;
  measure_gaps(reader, timeline, progress, [&](TimeUse use, double duration_ns, const TimelinePass& pass) {
    const std::optional<size_t> iteration = iterations.holding(pass.id);
    if (!iteration) return;
    wall.parts[*iteration][static_cast<size_t>(use)] += duration_ns;
    const auto place = static_cast<size_t>(pass.id - timeline.first_pass());
    if (!is_idle(use) || iterations.all[*iteration].is_warm_up || place >= stacks.size()) return;
    std::string_view line = lines.of(stacks[place]);
    if (line.empty()) line = short_kernel_name(reader, reader.launch(pass.launch));
    IdleLine& sum = idle[{use, line}];
    sum.total_ns += duration_ns;
    if (duration_ns > sum.longest_ns) sum = {use, std::string(line), pass.id, sum.total_ns, duration_ns};
  });
  for (auto& entry : idle) wall.idle.push_back(std::move(entry.second));
  std::ranges::stable_sort(wall.idle, std::greater{}, &IdleLine::total_ns);
  return wall;
}

}  // namespace wg::capture
