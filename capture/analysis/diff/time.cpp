#include "capture/analysis/diff/time.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "capture/analysis/time/iterations.h"
#include "capture/analysis/time/timing.h"

namespace wg::capture {
namespace {

// The runs of one process agree far better than two processes do, so no test on the samples can see these two.
// Clocks move a whole process by up to this share.
constexpr double kProcessDrift = 0.03;
// Where its code and buffers happen to lie moves a short pass by a share of its time, within these bounds.
constexpr double kPassDrift = 0.10;
constexpr double kLeastPassDriftNs = 500;
constexpr double kMostPassDriftNs = 2000;

// Two times, and the variance of their difference.
struct Estimate {
  Both<double> time_ns{};
  double variance = 0;
  int64_t samples = 0;
  double stalls_ns = 0;
};

double square(double value) { return value * value; }

// Yuen's test: the mean of the middle half, whose variance comes from the samples clamped to that half. Unlike a
// median, it does not jump by a whole tick of a coarse timer.
Estimate from_runs(Both<std::vector<double>> samples_ns) {
  Estimate estimate{.samples = std::min(std::ssize(samples_ns[kA]), std::ssize(samples_ns[kB]))};
  for (const size_t side : {kA, kB}) {
    std::vector<double>& samples = samples_ns[side];
    if (samples.empty()) continue;
    std::ranges::sort(samples);
    const size_t trimmed = (samples.size() - 1) / 4;
    const auto middle = std::span(samples).subspan(trimmed, samples.size() - 2 * trimmed);
    const auto kept = static_cast<double>(middle.size());
    estimate.time_ns[side] = std::reduce(middle.begin(), middle.end()) / kept;
    for (double& sample : samples) sample = std::clamp(sample, middle.front(), middle.back());
    const double mean = std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size());
    for (const double sample : samples) estimate.variance += square(sample - mean) / std::max(kept * (kept - 1), 1.0);
  }
  return estimate;
}

// Within one run, a kernel serves many shapes, so only the differences of paired passes are alike. The few largest are
// stalls, such as a first launch's, and count as the next largest does.
Estimate from_pairs(const std::vector<Both<double>>& pairs_ns) {
  Estimate estimate{.samples = std::ssize(pairs_ns)};
  if (pairs_ns.empty()) return estimate;
  std::vector<double> changes;
  changes.reserve(pairs_ns.size());
  for (const Both<double>& pair : pairs_ns) changes.push_back(pair[kB] - pair[kA]);
  std::ranges::sort(changes);
  const size_t stalls = changes.size() < 5 ? 0 : 1 + changes.size() / 500;
  const double least = changes[stalls];
  const double most = changes[changes.size() - 1 - stalls];
  for (const Both<double>& pair : pairs_ns) {
    estimate.time_ns[kA] += std::max(std::min(pair[kA], pair[kB] - least), 0.0);
    estimate.time_ns[kB] += std::max(std::min(pair[kB], pair[kA] + most), 0.0);
  }
  const double mean = (estimate.time_ns[kB] - estimate.time_ns[kA]) / static_cast<double>(changes.size());
  for (const double change : changes) estimate.variance += square(std::clamp(change, least, most) - mean);
  estimate.stalls_ns = std::reduce(changes.begin(), changes.end()) - (estimate.time_ns[kB] - estimate.time_ns[kA]);
  return estimate;
}

// The timer's step, as the least gap between two durations. Converting ticks to nanoseconds leaves gaps of 1 or 2.
double tick_ns(const std::set<int64_t>& durations_ns) {
  int64_t tick = 1024;
  int64_t previous = 0;
  for (const int64_t duration : durations_ns) {
    if (duration - previous > 2) tick = std::min(tick, duration - previous);
    previous = duration;
  }
  return static_cast<double>(tick);
}

struct Samples {
  std::vector<std::vector<double>> by_match;  // The sum of its passes in each measured run that has any.
  std::vector<double> all_passes;
  std::vector<double> uninstrumented;
  double tick_ns = 0;
};

Samples read_samples(const Reader& reader, size_t side, const Alignment& alignment, const Progress& progress) {
  constexpr size_t kDurationsForTick = 4096;
  constexpr int64_t kPassesPerReport = 16384;
  Samples samples{.by_match = std::vector<std::vector<double>>(alignment.matches.size())};
  std::vector<Id> latest_run(alignment.matches.size());
  std::set<int64_t> durations_ns;
  int64_t done = 0;
  for (const Run& run : reader.runs()) {
    if (run.kind == RunKind::Uninstrumented) samples.uninstrumented.push_back(static_cast<double>(run.duration_ns));
    if (!is_measured(run)) continue;
    std::optional<double> total_ns;
    reader.for_each_pass(run.id, [&](const Pass& pass) {
      if (done++ % kPassesPerReport == 0) progress("Reading times", run.id - 1, std::ssize(reader.runs()));
      const size_t match = alignment.match_of(side, pass.launch);
      if (pass.disturbed || match == Alignment::kNone) return;
      if (std::exchange(latest_run[match], run.id) != run.id) samples.by_match[match].push_back(0);
      samples.by_match[match].back() += static_cast<double>(pass.duration_ns);
      total_ns = total_ns.value_or(0) + static_cast<double>(pass.duration_ns);
      if (durations_ns.size() < kDurationsForTick) durations_ns.insert(pass.duration_ns);
    });
    if (total_ns) samples.all_passes.push_back(*total_ns);
  }
  samples.tick_ns = tick_ns(durations_ns);
  return samples;
}

// A sample is a steady iteration, or else all passes. One with a disturbed pass is left out.
Samples samples_by_scope(const Alignment& alignment, const std::vector<PassPairs::Step>& steps) {
  constexpr size_t kDurationsForTick = 4096;
  std::set<int32_t> spoilt{-1};
  for (const PassPairs::Step& step : steps) {
    if (step.duration_ns < 0) spoilt.insert(step.sample);
  }
  Samples samples{.by_match = std::vector<std::vector<double>>(alignment.matches.size())};
  std::set<int64_t> durations_ns;
  int32_t latest = -1;
  for (const PassPairs::Step& step : steps) {
    if (spoilt.contains(step.sample)) continue;
    if (std::exchange(latest, step.sample) != step.sample) samples.all_passes.push_back(0);
    const double duration_ns = static_cast<double>(step.duration_ns) / step.iterations;
    samples.all_passes.back() += duration_ns;
    samples.by_match[step.match].resize(samples.all_passes.size());
    samples.by_match[step.match].back() += duration_ns;
    if (durations_ns.size() < kDurationsForTick) durations_ns.insert(step.duration_ns);
  }
  samples.tick_ns = tick_ns(durations_ns);
  return samples;
}

// None where any pass is disturbed, since the wall time then holds the recorder's.
std::vector<double> steady_walls_ns(const Reader& reader, const std::vector<PassPairs::Step>& steps,
                                    const Progress& progress) {
  std::vector<double> walls_ns;
  if (std::ranges::any_of(steps, [](const PassPairs::Step& step) { return step.duration_ns < 0; })) return walls_ns;
  for (const Iteration& iteration : find_iterations(reader, progress).all) {
    if (iteration.is_steady())
      walls_ns.push_back(static_cast<double>(iteration.wall_ns) / static_cast<double>(iteration.count));
  }
  return walls_ns;
}

// A pass with no counterpart counts in full. A pair counts only where neither pass was disturbed.
std::vector<Estimate> estimate_by_pairs(const Alignment& alignment, const PassPairs& passes) {
  std::vector<std::vector<Both<double>>> pairs_ns(alignment.matches.size());
  Both<std::vector<bool>> is_paired{std::vector<bool>(passes.steps[kA].size()),
                                    std::vector<bool>(passes.steps[kB].size())};
  for (const Both<size_t>& pair : passes.pairs) {
    for (const size_t side : {kA, kB}) is_paired[side][pair[side]] = true;
    const PassPairs::Step& a = passes.steps[kA][pair[kA]];
    const PassPairs::Step& b = passes.steps[kB][pair[kB]];
    if (a.duration_ns < 0 || b.duration_ns < 0) continue;
    pairs_ns[alignment.match_of(kA, a.launch)].push_back(
        {static_cast<double>(a.duration_ns), static_cast<double>(b.duration_ns)});
  }
  std::vector<Estimate> estimates(pairs_ns.size());
  std::ranges::transform(pairs_ns, estimates.begin(), from_pairs);
  for (const size_t side : {kA, kB}) {
    for (size_t i = 0; i < passes.steps[side].size(); ++i) {
      const PassPairs::Step& step = passes.steps[side][i];
      if (!is_paired[side][i] && step.duration_ns >= 0)
        estimates[alignment.match_of(side, step.launch)].time_ns[side] += static_cast<double>(step.duration_ns);
    }
  }
  return estimates;
}

// The sum can be judged where most of the baseline's time has samples enough. The change of the rest is taken for
// noise.
Estimate sum_of(const std::vector<Estimate>& estimates) {
  Estimate sum;
  double sampled_ns = 0;
  for (const Estimate& one : estimates) {
    for (const size_t side : {kA, kB}) sum.time_ns[side] += one.time_ns[side];
    sum.samples += one.samples;
    sum.stalls_ns += one.stalls_ns;
    if (one.samples >= kLeastSamples) {
      sampled_ns += one.time_ns[kA];
      sum.variance += one.variance;
    } else if (one.samples > 0) {
      sum.variance += square((one.time_ns[kB] - one.time_ns[kA]) / 3);
    }
  }
  if (sampled_ns * 2 < sum.time_ns[kA]) sum.samples = 0;
  return sum;
}

// How B's process as a whole ran against A's, as far as drift can explain it.
double common_drift(const std::vector<Estimate>& estimates) {
  constexpr size_t kLeastMatches = 5;
  std::vector<double> ratios;
  for (const Estimate& one : estimates) {
    if (one.time_ns[kA] > 0 && one.time_ns[kB] > 0) ratios.push_back(one.time_ns[kB] / one.time_ns[kA]);
  }
  if (ratios.size() < kLeastMatches) return 1;
  std::ranges::sort(ratios);
  return std::clamp(ratios[ratios.size() / 2], 1 - kProcessDrift, 1 + kProcessDrift);
}

// `passes` were timed apart to make up the estimate. A change has to exceed the noise with and without the drift.
TimeChange judge(const Estimate& estimate, double passes, double tick_ns, double drift) {
  TimeChange change{.time_ns = estimate.time_ns, .stalls_ns = estimate.stalls_ns};
  const double base_ns = std::ranges::min(estimate.time_ns);
  const double floor_ns =
      kProcessDrift * base_ns + std::clamp(kPassDrift * base_ns, passes * kLeastPassDriftNs, passes * kMostPassDriftNs);
  change.noise_ns = std::hypot(floor_ns, tick_ns * std::sqrt(passes));
  if (estimate.samples < kLeastSamples || base_ns <= 0) return change;
  // Close to Student's t for one chance in a thousand.
  const double deviations = 3 + 12 / static_cast<double>(estimate.samples - 1);
  change.noise_ns = std::hypot(change.noise_ns, deviations * std::sqrt(estimate.variance));
  const double beyond_drift_ns = estimate.time_ns[kB] - estimate.time_ns[kA] * drift;
  change.verdict = TimeVerdict::Same;
  if (std::min(change.change_ns(), beyond_drift_ns) > change.noise_ns) change.verdict = TimeVerdict::Slower;
  if (std::max(change.change_ns(), beyond_drift_ns) < -change.noise_ns) change.verdict = TimeVerdict::Faster;
  return change;
}

std::vector<size_t> rank(const std::vector<TimeChange>& changes) {
  std::vector<size_t> ranking(changes.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::stable_sort(ranking, std::greater{}, [&](size_t match) {
    const TimeChange& change = changes[match];
    return std::tuple(change.is_significant(), change.is_significant() && change.change_ns() > 0,
                      std::abs(change.change_ns()));
  });
  return ranking;
}

}  // namespace

std::string_view name_of(TimeVerdict verdict) {
  constexpr std::array kNames{"unknown", "same", "slower", "faster", "added", "removed"};
  return kNames.at(static_cast<size_t>(verdict));
}

TimeDiff diff_time(const Readers& readers, const Alignment& alignment, const PassPairs& passes,
                   const Progress& progress) {
  const auto samples_of = [&](size_t side) {
    return alignment.by_scope ? samples_by_scope(alignment, passes.steps[side])
                              : read_samples(*readers[side], side, alignment, progress);
  };
  const Both<Samples> samples{samples_of(kA), samples_of(kB)};
  const double tick = std::max(samples[kA].tick_ns, samples[kB].tick_ns);
  Estimate whole = from_runs({samples[kA].all_passes, samples[kB].all_passes});
  const auto is_timed = [&](size_t side) {
    return std::ranges::any_of(passes.steps[side], [](const PassPairs::Step& step) { return step.duration_ns >= 0; });
  };
  std::vector<Estimate> estimates;
  if (!alignment.by_scope && whole.samples < kLeastSamples && !passes.pairs.empty() && is_timed(kA) && is_timed(kB)) {
    estimates = estimate_by_pairs(alignment, passes);
    whole = sum_of(estimates);
  } else {
    for (size_t match = 0; match < alignment.matches.size(); ++match)
      estimates.push_back(from_runs({samples[kA].by_match[match], samples[kB].by_match[match]}));
  }

  TimeDiff diff{.is_latency = !samples[kA].uninstrumented.empty() && !samples[kB].uninstrumented.empty()};
  diff.whole =
      judge(diff.is_latency ? from_runs({samples[kA].uninstrumented, samples[kB].uninstrumented}) : whole, 1, tick, 1);
  diff.whole.share = 1;
  const Estimate walls = from_runs({steady_walls_ns(*readers[kA], passes.steps[kA], progress),
                                    steady_walls_ns(*readers[kB], passes.steps[kB], progress)});
  if (walls.samples >= kLeastSamples) diff.iteration = judge(walls, 1, tick, 1);
  const double drift = common_drift(estimates);
  for (size_t i = 0; i < estimates.size(); ++i) {
    const Match& match = alignment.matches[i];
    TimeChange change = judge(estimates[i], static_cast<double>(std::max<int64_t>(match.paired, 1)), tick, drift);
    // By scope, a match with no passes at all ran only while warming up.
    if (!match.is_shared() && match.passes[kA] + match.passes[kB] > 0)
      change.verdict = match.passes[kA] == 0 ? TimeVerdict::Added : TimeVerdict::Removed;
    for (const size_t side : {kA, kB})
      change.share = std::max(change.share, change.time_ns[side] / std::max(whole.time_ns[side], 1.0));
    diff.matches.push_back(change);
  }
  diff.ranking = rank(diff.matches);
  return diff;
}

}  // namespace wg::capture
