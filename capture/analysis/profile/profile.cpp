#include "capture/analysis/profile/profile.h"

#include <algorithm>
#include <array>
#include <map>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

constexpr std::string_view kSummingStage = "Summing by scope and line";

void read_pass_ids(const Reader& reader, Id first, Id last, const Progress& progress,
                   const std::function<void(const Pass&)>& visit) {
  constexpr Id kPassesAtOnce = 32768;
  for (Id next = first; next <= last; next += kPassesAtOnce) {
    progress(kSummingStage, next - first, last - first + 1);
    const std::vector<Pass> passes = reader.passes(next, std::min(next + kPassesAtOnce - 1, last));
    if (passes.empty()) return;
    std::ranges::for_each(passes, visit);
  }
}

std::vector<const Iteration*> last_steady(const Iterations& iterations) {
  constexpr size_t kMostIterations = 256;
  constexpr int64_t kEnoughPasses = 50'000;
  std::vector<const Iteration*> steady;
  if (!iterations.sets_apart()) return steady;
  int64_t passes = 0;
  for (auto one = iterations.all.rbegin(); one != iterations.all.rend(); ++one) {
    if (!one->is_steady() || one->count < 1) continue;
    steady.push_back(&*one);
    passes += std::clamp<int64_t>(one->pass_count, 0, kEnoughPasses);
    if (steady.size() == kMostIterations || passes >= kEnoughPasses) break;
  }
  return steady;
}

class PassSummer {
 public:
  void add(const Pass& pass, bool is_typical = false) {
    Entry& entry = entries_[{pass.stack, pass.scope, pass.launch}];
    entry.sum.passes += 1;
    if (!pass.disturbed) entry.sum.time_ns += static_cast<double>(pass.duration_ns);
    const std::tuple rank{is_typical, !pass.disturbed, pass.duration_ns};
    if (entry.sum.pass != 0 && rank <= entry.rank) return;
    entry.rank = rank;
    entry.sum.pass = pass.id;
  }

  Profile finish(Profile::Extent extent, int64_t iterations = 0) const {
    Profile profile{extent, iterations};
    const auto count = static_cast<double>(std::max<int64_t>(iterations, 1));
    for (const auto& [key, entry] : entries_) {
      profile.sums.push_back(
          {key[1], key[0], key[2], entry.sum.passes / count, entry.sum.time_ns / count, entry.sum.pass});
      profile.total_ns += profile.sums.back().time_ns;
    }
    return profile;
  }

 private:
  struct Entry {
    PassSum sum;
    std::tuple<bool, bool, int64_t> rank;
  };
  std::map<std::array<Id, 3>, Entry> entries_;
};

Profile profile_of_steps(const Reader& reader, const Timing& timing, Profile::Extent extent,
                         const std::function<bool(Id launch)>& is_wanted) {
  Profile profile{extent};
  for (const StepTiming& step : timing.steps) {
    if (!is_wanted(step.launch)) continue;
    const Pass pass = reader.pass(step.pass);
    const auto passes = static_cast<double>(timing.by_launch[step.launch - 1].passes);
    profile.sums.push_back({pass.scope, pass.stack, step.launch, passes, step.total_ns, step.pass});
    profile.total_ns += step.total_ns;
  }
  return profile;
}

}  // namespace

std::string describe_extent(const Profile& profile) {
  switch (profile.extent) {
    case Profile::Extent::Iteration:
      return profile.iterations == 1 ? "one steady iteration"
                                     : "the mean of " + counted(profile.iterations, "", "steady iterations");
    case Profile::Extent::Run: return "the median of the runs";
    case Profile::Extent::Range: return "the passes in the range";
    case Profile::Extent::Whole: break;
  }
  return "all passes";
}

const Iteration* typical_iteration(const Iterations& iterations) {
  std::vector<const Iteration*> steady = last_steady(iterations);
  std::ranges::stable_sort(steady, {}, [](const Iteration* one) { return one->wall_ns / one->count; });
  return steady.empty() ? nullptr : steady[steady.size() / 2];
}

std::pair<int64_t, int64_t> span_of(const Timeline& timeline, const Iteration& iteration) {
  const auto first = timeline.find_pass(iteration.first_pass);
  const auto last = timeline.find_pass(iteration.last_pass);
  if (!first || !last) return {};
  const int64_t end_ns = last->start_ns + last->duration_ns;
  return {std::min(first->start_ns, std::max(end_ns - std::max<int64_t>(iteration.wall_ns, 0), timeline.start_ns())),
          end_ns};
}

Profile typical_profile(const Reader& reader, const Timing& timing, const Iterations& iterations,
                        const Progress& progress) {
  if (timing.has_repeats) return profile_of_steps(reader, timing, Profile::Extent::Run, [](Id) { return true; });
  PassSummer summer;
  const Iteration* typical = typical_iteration(iterations);
  if (typical == nullptr) {
    for_all_passes(reader, progress, [&](const Pass& pass) { summer.add(pass); });
    return summer.finish(Profile::Extent::Whole);
  }
  int64_t count = 0;
  for (const Iteration* iteration : last_steady(iterations)) {
    count += std::min<int64_t>(iteration->count, INT32_MAX);
    read_pass_ids(reader, iteration->first_pass, iteration->last_pass, progress, [&](const Pass& pass) {
      if (process_of(reader, pass.queue) == iterations.process) summer.add(pass, iteration == typical);
    });
  }
  return summer.finish(Profile::Extent::Iteration, count);
}

Profile profile_between(const Reader& reader, const Timing& timing, const Timeline& timeline, double start_ns,
                        double end_ns, const Progress& progress) {
  if (timing.has_repeats) {
    const std::vector<Id> launches = timeline.launches_between(start_ns, end_ns);
    return profile_of_steps(reader, timing, Profile::Extent::Range,
                            [&](Id launch) { return std::ranges::binary_search(launches, launch); });
  }
  PassSummer summer;
  read_passes_between(reader, timeline, start_ns, end_ns, progress, [&](const Pass& pass) { summer.add(pass); });
  return summer.finish(Profile::Extent::Range);
}

// The passes of several processes lie in stretches of ids that may be far apart.
void read_passes_between(const Reader& reader, const Timeline& timeline, double start_ns, double end_ns,
                         const Progress& progress, const std::function<void(const Pass&)>& visit) {
  constexpr Id kBlock = 1024;
  constexpr int64_t kPassesPerReport = 65536;
  if (timeline.last_pass() < timeline.first_pass()) return;
  std::vector<bool> is_wanted((timeline.last_pass() - timeline.first_pass()) / kBlock + 1);
  int64_t seen = 0;
  timeline.for_each_pass({start_ns, end_ns, timeline.first_pass(), timeline.last_pass()},
                         [&](const TimelinePass& pass) {
                           if (++seen % kPassesPerReport == 0) progress(kSummingStage, 0, 0);
                           is_wanted[(pass.id - timeline.first_pass()) / kBlock] = true;
                         });
  for (auto block = is_wanted.begin(); (block = std::find(block, is_wanted.end(), true)) != is_wanted.end();) {
    const Id first = timeline.first_pass() + (block - is_wanted.begin()) * kBlock;
    block = std::find(block, is_wanted.end(), false);
    const Id last = std::min(timeline.first_pass() + (block - is_wanted.begin()) * kBlock - 1, timeline.last_pass());
    read_pass_ids(reader, first, last, progress, [&](const Pass& pass) {
      if (lies_between({.start_ns = pass.start_ns, .duration_ns = pass.duration_ns}, start_ns, end_ns)) visit(pass);
    });
  }
}

}  // namespace wg::capture
