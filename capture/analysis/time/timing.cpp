#include "capture/analysis/time/timing.h"

#include <algorithm>
#include <utility>

#include "capture/store/index_file.h"
#include "capture/store/packing.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

size_t index_of(Id id) { return static_cast<size_t>(id - 1); }

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

void add_run_figures(const Reader& reader, Timing& timing) {
  std::vector<int64_t> uninstrumented_ns;
  std::vector<int64_t> timed_ns;
  for (const Run& run : reader.runs()) {
    if (run.kind == RunKind::Uninstrumented) uninstrumented_ns.push_back(run.duration_ns);
    if (is_measured(run)) timed_ns.push_back(run.duration_ns);
  }
  timing.uninstrumented = distribution_of(uninstrumented_ns);
  timing.timed = distribution_of(timed_ns);
  if (timing.uninstrumented.median_ns > 0 && timing.timed.count > 0 && timing.typical_run != 0)
    timing.disturbance = timing.timed.median_ns / timing.uninstrumented.median_ns - 1;
}

void add_shares_and_rates(const Reader& reader, Timing& timing) {
  constexpr double kNsPerSecond = 1e9;
  for (const GroupTiming& group : timing.groups) timing.total_ns += group.time.median_ns;
  for (StepTiming& step : timing.steps) step.share = ratio(step.total_ns, timing.total_ns);
  for (GroupTiming& group : timing.groups) {
    const Group& record = reader.group(group.group);
    group.pass = timing.steps[group.steps.front()].pass;
    group.share = ratio(group.time.median_ns, timing.total_ns);
    group.bytes_per_second = ratio(static_cast<double>(record.bytes) * kNsPerSecond, group.time.median_ns);
    group.flops_per_second = ratio(static_cast<double>(record.flops) * kNsPerSecond, group.time.median_ns);
  }
}

Timing empty_timing(const Reader& reader) {
  return {.typical_run = typical_run(reader),
          .has_repeats = has_repeats(reader),
          .by_launch = LaunchTotals(reader.launches().size()),
          .step_by_launch = std::vector<size_t>(reader.launches().size(), SIZE_MAX)};
}

// `group_places` has an element for each group, which is SIZE_MAX until it has a step.
void add_step(Timing& timing, std::vector<size_t>& group_places, const StepTiming& step) {
  size_t& place = group_places[index_of(step.group)];
  if (place == SIZE_MAX) {
    place = timing.groups.size();
    timing.groups.push_back({.group = step.group});
  }
  timing.step_by_launch[index_of(step.launch)] = timing.steps.size();
  timing.groups[place].steps.push_back(timing.steps.size());
  timing.steps.push_back(step);
}

void add_derived_figures(const Reader& reader, Timing& timing) {
  for (const Totals& totals : timing.by_launch) timing.whole.add(totals);
  add_run_figures(reader, timing);
  add_shares_and_rates(reader, timing);
}

constexpr std::string_view kTimingPart = "timing 1";

void list_time(auto& visit, auto& time) { visit(time.count, time.median_ns, time.spread_ns, time.min_ns, time.max_ns); }

void list_step(auto& visit, auto& step, auto& totals) {
  visit(step.step, step.pass, step.total_ns, totals.passes, totals.first_pass, totals.timed, totals.total_ns,
        totals.longest_ns, totals.longest_pass);
  list_time(visit, step.time);
}

Timing unpack_timing(const Reader& reader, Unpacker unpacker) {
  Timing timing = empty_timing(reader);
  std::vector<size_t> group_places(reader.groups().size(), SIZE_MAX);
  int64_t passes_left = timing.typical_run == 0 ? 0 : reader.run(timing.typical_run).pass_count;
  unpacker(timing.first_unfinished);
  for (int64_t count = unpacker.count(); count > 0; --count) {
    StepTiming step{.launch = unpacker.number(1, std::ssize(reader.launches()))};
    step.group = reader.launch(step.launch).group;
    Totals& totals = timing.by_launch[index_of(step.launch)];
    list_step(unpacker, step, totals);
    Unpacker::require(timing.step_of(step.launch) == nullptr && totals.timed >= 0 && totals.timed <= totals.passes &&
                      totals.passes <= passes_left);
    passes_left -= totals.passes;
    add_step(timing, group_places, step);
  }
  for (GroupTiming& group : timing.groups) list_time(unpacker, group.time);
  Unpacker::require(passes_left == 0 && unpacker.is_at_end());
  add_derived_figures(reader, timing);
  return timing;
}

}  // namespace

bool is_measured(const Run& run) { return run.kind == RunKind::Timed || run.kind == RunKind::Recorded; }

void for_all_passes(const Reader& reader, const Progress& progress, const std::function<void(const Pass&)>& visit) {
  constexpr int64_t kPassesPerReport = 16384;
  int64_t done = 0;
  for (const Run& run : reader.runs()) {
    reader.for_each_pass(run.id, [&](const Pass& pass) {
      if (done++ % kPassesPerReport == 0) progress("Reading passes", run.id - 1, std::ssize(reader.runs()));
      visit(pass);
    });
  }
}

void RunSums::add(const Pass& pass) {
  if (std::exchange(run, pass.run) != pass.run) sums_ns.push_back(0);
  if (__builtin_add_overflow(sums_ns.back(), pass.duration_ns, &sums_ns.back())) sums_ns.back() = INT64_MAX;
}

void add_to_index(IndexFile& index, const Timing& timing) {
  Packer packer;
  packer(timing.first_unfinished, int64_t{std::ssize(timing.steps)});
  for (const StepTiming& step : timing.steps) {
    packer(step.launch);
    list_step(packer, step, timing.by_launch[index_of(step.launch)]);
  }
  for (const GroupTiming& group : timing.groups) list_time(packer, group.time);
  index.add_part(kTimingPart, packer.bytes());
}

Distribution distribution_of(std::span<int64_t> samples_ns) {
  if (samples_ns.empty()) return {};
  // The fractions come in rising order, so each search can leave out what lies below the last.
  auto unsorted = samples_ns.begin();
  const auto quantile = [&](double fraction) {
    const double position = fraction * static_cast<double>(samples_ns.size() - 1);
    const auto below = samples_ns.begin() + static_cast<ptrdiff_t>(position);
    std::nth_element(std::exchange(unsorted, below), below, samples_ns.end());
    const int64_t above_ns = below + 1 == samples_ns.end() ? *below : *std::min_element(below + 1, samples_ns.end());
    return std::lerp(static_cast<double>(*below), static_cast<double>(above_ns), position - std::floor(position));
  };
  const auto [least_ns, most_ns] = std::ranges::minmax(samples_ns);
  const double lower_ns = quantile(0.25);
  const double median_ns = quantile(0.5);
  return {std::ssize(samples_ns), median_ns, quantile(0.75) - lower_ns, static_cast<double>(least_ns),
          static_cast<double>(most_ns)};
}

const StepTiming* Timing::step_of(Id launch) const {
  const size_t step = index_of(launch) < step_by_launch.size() ? step_by_launch[index_of(launch)] : SIZE_MAX;
  return step < steps.size() ? &steps[step] : nullptr;
}

Id typical_run(const Reader& reader) {
  Id any = 0;
  std::vector<std::pair<int64_t, Id>> candidates;
  for (const Run& run : reader.runs()) {
    if (run.pass_count == 0) continue;
    any = run.id;
    if (is_measured(run)) candidates.emplace_back(run.duration_ns, run.id);
  }
  std::ranges::sort(candidates);
  return candidates.empty() ? any : candidates[(candidates.size() - 1) / 2].second;
}

bool has_repeats(const Reader& reader) { return reader.runs().size() > 1; }

std::string describe_time(int64_t duration_ns, bool disturbed) {
  if (disturbed && duration_ns == 0) return "no time";
  return format_duration(static_cast<double>(duration_ns)) + (disturbed ? " (disturbed)" : "");
}

Timing analyse_timing(const Reader& reader, const Progress& progress) {
  std::optional<std::string> part = IndexFile(reader).part(kTimingPart);
  return part ? unpack_timing(reader, Unpacker(std::move(*part))) : measure_timing(reader, progress);
}

Timing measure_timing(const Reader& reader, const Progress& progress) {
  struct LaunchSamples {
    std::vector<int64_t> each_ns;
    RunSums by_run;
  };
  std::vector<LaunchSamples> launches(reader.launches().size());
  std::vector<RunSums> groups(reader.groups().size());
  std::vector<size_t> group_places(groups.size(), SIZE_MAX);
  Timing timing = empty_timing(reader);
  for_all_passes(reader, progress, [&](const Pass& pass) {
    const Id group = reader.launch(pass.launch).group;
    LaunchSamples& launch = launches[index_of(pass.launch)];
    const size_t& step_index = timing.step_by_launch[index_of(pass.launch)];
    if (step_index == SIZE_MAX)
      add_step(timing, group_places, {.launch = pass.launch, .group = group, .step = pass.step, .pass = pass.id});
    const Run& run = reader.run(pass.run);
    StepTiming& step = timing.steps[step_index];
    if (pass.run == timing.typical_run) {
      timing.by_launch[index_of(pass.launch)].add(pass.id, pass.duration_ns, pass.disturbed);
      if (timing.first_unfinished == 0 && pass.disturbed && pass.duration_ns == 0) timing.first_unfinished = pass.id;
    }
    if (run.kind == RunKind::Values && pass.step == step.step) step.pass = pass.id;
    if (pass.disturbed || !is_measured(run)) return;
    launch.each_ns.push_back(pass.duration_ns);
    launch.by_run.add(pass);
    groups[index_of(group)].add(pass);
  });
  for (StepTiming& step : timing.steps) {
    LaunchSamples& samples = launches[index_of(step.launch)];
    step.time = distribution_of(samples.each_ns);
    step.total_ns = distribution_of(samples.by_run.sums_ns).median_ns;
  }
  for (GroupTiming& group : timing.groups) group.time = distribution_of(groups[index_of(group.group)].sums_ns);
  add_derived_figures(reader, timing);
  return timing;
}

std::vector<int64_t> launch_samples_ns(const Reader& reader, Id launch, const Progress& progress) {
  std::vector<int64_t> samples_ns;
  for_all_passes(reader, progress, [&](const Pass& pass) {
    if (pass.launch == launch && !pass.disturbed && is_measured(reader.run(pass.run)))
      samples_ns.push_back(pass.duration_ns);
  });
  return samples_ns;
}

}  // namespace wg::capture
