#include "engine/gpu/tuner.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <iomanip>
#include <set>
#include <sstream>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/gpu/cache.h"
#include "engine/gpu/parallel.h"
#include "engine/gpu/verdict.h"

namespace wg {
namespace {

using Clock = std::chrono::steady_clock;
using Outcome = Candidate::Outcome;
using Results = std::map<size_t, TrialResult>;

// What the cache holds for a kernel.
struct Standing {
  Tuning tuning;
  int64_t budget_ms = -1;   // of the tuning that settled it, if one has
  std::string winner_code;  // its kernel's name, which holds a hash of the code

  int64_t count(Outcome outcome) const { return std::ranges::count(tuning.candidates, outcome, &Candidate::outcome); }
  bool none_runs() const { return count(Outcome::Failed) == std::ssize(tuning.candidates); }
};

// The variants of all the groups that have the same code.
struct Contest : Standing {
  std::string key;
  std::vector<ProgramPass*> passes;
  std::vector<ProgramPass> variants;  // each is made when it is first needed
  ProgramPass baseline;
  std::optional<Standing> earlier;  // under a smaller budget

  bool is_made(size_t variant) const { return !variants[variant].source.text.empty(); }
};

// A variant that has run.
struct Entrant {
  size_t variant;
  std::unique_ptr<Sequence> sequence;
  std::vector<double> times_ns;
};

void save(const Contest& contest) {
  std::ostringstream text;
  text << contest.budget_ms << ' ' << contest.tuning.winner << ' ' << std::quoted(contest.winner_code);
  for (const Candidate& candidate : contest.tuning.candidates) {
    text << fmt::format("\n{} {} {} ", static_cast<int>(candidate.outcome), candidate.duration_ns, candidate.noise_ns)
         << std::quoted(candidate.reason);
  }
  write_cache(contest.key, text.str());
}

std::optional<Standing> load(const Contest& contest) {
  Standing known{contest.tuning};
  std::istringstream text(read_cache(contest.key).value_or(""));
  text >> known.budget_ms >> known.tuning.winner >> std::quoted(known.winner_code);
  for (Candidate& candidate : known.tuning.candidates) {
    int outcome = 0;
    text >> outcome >> candidate.duration_ns >> candidate.noise_ns >> std::quoted(candidate.reason);
    candidate.outcome = static_cast<Outcome>(outcome);
  }
  // What stops every variant, such as a missing compiler, may have been repaired since.
  if (!text || known.tuning.winner >= known.tuning.candidates.size() || known.none_runs()) return std::nullopt;
  known.tuning.is_cached = true;
  return known;
}

void fail(Candidate& candidate, const std::string& reason) {
  constexpr size_t kLongestReason = 2000;
  candidate.outcome = Outcome::Failed;
  candidate.reason = reason.substr(0, std::min(kLongestReason, reason.find_last_not_of(" \n") + 1));
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

class Tuner {
 public:
  Tuner(Program& program, const Device& device, const DeviceOpener& open, const TuneOptions& options,
        const Progress& progress, const VariantSource& source)
      : program_(program), device_(device), open_(open), options_(options), progress_(progress), source_(source) {}

  void run(const std::function<void()>& meanwhile) {
    std::vector<Contest> contests = find_contests();
    for (Contest& contest : contests) {
      if (options_.mode == TuneOptions::Mode::Again || !recall(contest)) pending_.push_back(&contest);
    }
    if (!pending_.empty()) {
      open_bench();
      compile_by_promise(errands(contests, meanwhile));
    }
    while (!pending_.empty()) {
      const int64_t left = std::ssize(pending_);
      progress_("Tuning kernels", std::ssize(contests) - left, std::ssize(contests));
      settle(*pending_.front());
      pending_.pop_front();
    }
    bench_.reset();
    in_parallel(
        contests.size(), [&](size_t job) { adopt(contests[job]); }, "Generating kernels", progress_);
    for (const Contest& contest : contests) {
      for (const ProgramPass* pass : contest.passes) program_.tunings[pass->group] = contest.tuning;
    }
  }

 private:
  const Group& group_of(const ProgramPass& pass) const { return program_.plan.groups[pass.group]; }

  // Roughly the time that its groups take in a run on a large GPU. Only the ratios matter.
  double weight_of(const Contest& contest) const {
    constexpr double kLaunchNs = 2000;
    constexpr double kFlopsPerNs = 500e3;
    constexpr double kBytesPerNs = 3e3;
    const Group& group = group_of(*contest.passes[0]);
    const double work_ns =
        static_cast<double>(group.flops) / kFlopsPerNs + static_cast<double>(group.bytes) / kBytesPerNs;
    return (kLaunchNs + work_ns) * static_cast<double>(contest.passes.size());
  }

  // The weightiest come first.
  std::vector<Contest> find_contests() {
    const DeviceInfo& info = device_.info();
    std::vector<Contest> contests;
    std::map<std::string, size_t> by_key;
    for (ProgramPass& pass : program_.passes) {
      const std::vector<std::string> names = source_.names(program_.plan, group_of(pass), device_.target());
      if (names.size() < 2) continue;
      const auto [entry, is_new] =
          by_key.try_emplace(fmt::format("tuning on {}\n{}\n{}\n{}\n{}", info.name, info.api, info.driver,
                                         join(names, "\n"), without_comments(pass.source.text)),
                             contests.size());
      if (is_new) {
        Contest& contest = contests.emplace_back();
        contest.key = entry->first;
        for (const std::string& name : names) contest.tuning.candidates.push_back({name});
        contest.tuning.tuned_group = pass.group;
        contest.variants.resize(names.size());
      }
      contests[entry->second].passes.push_back(&pass);
    }
    std::ranges::stable_sort(contests, std::greater(), [&](const Contest& contest) { return weight_of(contest); });
    return contests;
  }

  ProgramPass pass_from(const ProgramPass& pass, GroupSource source) const {
    ProgramPass made{.group = pass.group, .name = pass.name, .source = std::move(source.passes.at(0).kernel)};
    made.set_grid(source.passes[0].workgroups, program_.limits);
    for (const Slot& slot : made.source.slots) {
      const auto tensor = program_.tensor_of.find(slot.value);
      made.tensors.push_back(tensor == program_.tensor_of.end() ? -1 : tensor->second);
    }
    if (source.passes.size() > 1 || !std::ranges::is_permutation(made.tensors, pass.tensors))
      throw system_failure("it does not bind the group's tensors in one pass");
    return made;
  }

  ProgramPass variant_of(const ProgramPass& pass, size_t variant) const {
    if (variant == 0) return {pass.group, pass.name, pass.source, {}, pass.grid_x, pass.grid_y, pass.tensors};
    return pass_from(pass, source_.source(program_.plan, group_of(pass), device_.target(), variant));
  }

  // Whether the cache settles it. A tuning that was cut short goes on only under a larger budget, so that a second run
  // is quick. It then times its variants again, side by side with the new ones, and skips those that failed.
  bool recall(Contest& contest) const {
    const std::optional<Standing> known = load(contest);
    if (!known) return false;
    if (known->budget_ms >= 0) {
      if (variant_of(*contest.passes[0], known->tuning.winner).source.name != known->winner_code) return false;
      if (known->budget_ms >= options_.budget.count() || known->count(Outcome::Untried) == 0) {
        contest.tuning = known->tuning;
        return true;
      }
      contest.earlier = known;
    }
    for (size_t i = 0; i < contest.variants.size(); ++i) {
      const Candidate& candidate = known->tuning.candidates[i];
      if (candidate.outcome == Outcome::Failed) contest.tuning.candidates[i] = candidate;
    }
    return false;
  }

  void open_bench() {
    bench_.reset();
    has_baselines_ = false;
    std::vector<const ProgramPass*> passes;
    for (Contest* contest : pending_) {
      passes.push_back(contest->passes[0]);
      for (ProgramPass& variant : contest->variants) variant.compiled.handle = -1;
      contest->baseline = {};
    }
    try {
      bench_ = std::make_unique<TrialBench>(open_(), program_, passes);
    } catch (const Error& error) {
      throw system_failure("cannot tune: {}. `--tune off` runs the model without tuning", error.what());
    }
  }

  bool compile(Contest& contest, size_t index) {
    Candidate& candidate = contest.tuning.candidates[index];
    ProgramPass& variant = contest.variants[index];
    if (candidate.outcome == Outcome::Failed) return false;
    if (variant.compiled.handle >= 0) return true;
    try {
      variant = variant_of(*contest.passes[0], index);
      variant.compiled.handle = bench_->device().compile(variant.source).handle;
      return true;
    } catch (const Error& error) {
      fail(candidate, error.what());
      return false;
    }
  }

  // What the run would otherwise wait for after tuning. The kernels with no choice go into the caches.
  std::vector<std::function<void()>> errands(const std::vector<Contest>& contests,
                                             const std::function<void()>& meanwhile) {
    std::vector<std::function<void()>> all;
    if (meanwhile) all.push_back(meanwhile);
    std::set<std::string> seen;
    for (const Contest& contest : contests) seen.insert(contest.passes[0]->source.name);
    for (const ProgramPass& pass : program_.passes) {
      if (seen.insert(pass.source.name).second)
        all.emplace_back([this, &pass] { bench_->device().compile(pass.source); });
    }
    return all;
  }

  // Every best guess comes first, since the run may need it. A later variant promises less, and more in a weighty
  // group. One starts only if it should end before the last fifth of the budget, which is for timing with no kernel
  // loading.
  void compile_by_promise(const std::vector<std::function<void()>>& first) {
    std::vector<std::pair<size_t, Contest*>> jobs;
    for (Contest* contest : pending_) {
      for (size_t index = 0; index < contest->variants.size(); ++index) jobs.emplace_back(index, contest);
    }
    std::ranges::stable_sort(
        jobs, {}, [&](const auto& job) { return static_cast<double>(job.first * job.first) / weight_of(*job.second); });
    std::atomic<Clock::rep> spent = 0;
    std::atomic<Clock::rep> done = 0;
    const auto compile_job = [&](size_t job) {
      if (job < first.size()) return first[job]();
      const auto [index, contest] = jobs[job - first.size()];
      const Clock::time_point start = Clock::now();
      const Clock::duration usual(index == 0 ? 0 : spent / std::max<Clock::rep>(done, 1));
      if (start + usual >= end_ - options_.budget / 5) return;
      compile(*contest, index);
      spent += (Clock::now() - start).count();
      ++done;
    };
    in_parallel(first.size() + jobs.size(), compile_job, "Compiling variants", progress_);
    // A compiler cannot be stopped, and what it has made must not go to waste.
    end_ = std::max(end_, Clock::now() + options_.budget / 3);
  }

  // The result of the kernel that a device with no matrix units would use, unless that is the best guess itself. One
  // dispute is seldom alone, so all the baselines are compiled at once, and outside the budget.
  std::optional<Tensor> run_baseline(Contest& disputed) {
    Target portable = device_.target();
    portable.matrix_units = MatrixUnits::None;
    const auto compile_job = [&](size_t job) {
      const ProgramPass& pass = *pending_[job]->passes[0];
      ProgramPass& baseline = pending_[job]->baseline;
      try {
        baseline = pass_from(pass, source_.source(program_.plan, group_of(pass), portable, 0));
        if (baseline.source.name != pass.source.name) baseline.compiled = bench_->device().compile(baseline.source);
      } catch (const Error&) {  // the majority decides
      }
    };
    if (!std::exchange(has_baselines_, true)) {
      const Clock::time_point start = Clock::now();
      in_parallel(pending_.size(), compile_job, "Compiling variants", progress_);
      end_ += Clock::now() - start;
    }
    if (disputed.baseline.compiled.handle < 0) return std::nullopt;
    return bench_->result_of(*bench_->record(disputed.baseline)).output;
  }

  void settle(Contest& contest) {
    std::optional<Results> results;
    while (!results) results = try_race(contest);
    judge_results(
        *results, variant_tolerance(program_, *contest.passes[0]), [&] { return run_baseline(contest); },
        contest.tuning.candidates);
    if (contest.earlier && contest.earlier->count(Outcome::Untried) < contest.count(Outcome::Untried))
      contest.tuning = contest.earlier->tuning;
    contest.tuning.winner = winner_of(contest.tuning.candidates);
    if (!contest.none_runs()) contest.winner_code = variant_of(*contest.passes[0], contest.tuning.winner).source.name;
    contest.budget_ms = options_.budget.count();
    save(contest);
  }

  // A variant that fails on the device may take the device with it, so the others must start again on a new one.
  std::optional<Results> try_race(Contest& contest) {
    const bool is_in_time = Clock::now() < end_ && contest.is_made(0);
    if (!is_in_time && contest.tuning.candidates[0].outcome != Outcome::Failed) return Results();
    bench_->prepare(*contest.passes[0]);
    try {
      return race(contest);
    } catch (const Error& error) {
      fail(contest.tuning.candidates[running_], error.what());
      save(contest);
    }
    try {
      open_bench();
    } catch (const Error&) {
      const Candidate& culprit = contest.tuning.candidates[running_];
      throw system_failure("the variant {} of '{}' lost the device: {}. Run again to tune on without it", culprit.name,
                           contest.passes[0]->name, culprit.reason);
    }
    return std::nullopt;
  }

  // Trying every variant may take a third of the time that is left, and timing them more exactly only an even share.
  // Beyond that it goes on only to replace a variant that does not work.
  Results race(Contest& contest) {
    const Clock::time_point start = Clock::now();
    const auto share = [&](int64_t parts) { return start + (end_ - start) / std::min(parts, std::ssize(pending_)); };
    Results results;
    std::vector<Entrant> entrants;
    bool has_result = false;
    for (size_t index = 0; index < contest.variants.size(); ++index) {
      if (has_result && (Clock::now() > share(3) || !contest.is_made(index))) continue;
      if (!compile(contest, index)) continue;
      running_ = index;
      std::unique_ptr<Sequence> once = bench_->record(contest.variants[index]);
      results[index] = bench_->result_of(*once);
      has_result |= results[index].unwritten == 0;
      const auto duration_ns = static_cast<double>(std::min(once->run().duration_ns, once->run().duration_ns));
      entrants.push_back({index, std::move(once), {duration_ns}});
    }
    if (entrants.size() > 1) time_side_by_side(contest, entrants, share(std::ssize(pending_)));
    for (Entrant& entrant : entrants) {
      Candidate& candidate = contest.tuning.candidates[entrant.variant];
      candidate.outcome = Outcome::Timed;
      candidate.duration_ns = median(entrant.times_ns);
      for (double& time_ns : entrant.times_ns) time_ns = std::abs(time_ns - candidate.duration_ns);
      candidate.noise_ns = median(entrant.times_ns);
    }
    return results;
  }

  // Variants take turns, so that a drifting clock favours none. Short ones are all repeated equally often within one
  // submission, which spreads its fixed cost. One that is far behind after two samples gets no more.
  void time_side_by_side(const Contest& contest, std::vector<Entrant>& entrants, Clock::time_point deadline) {
    constexpr double kSampleNs = 200e3;
    constexpr int64_t kMostRepeats = 32;
    constexpr size_t kFewestSamples = 3;
    constexpr size_t kMostSamples = 7;
    constexpr double kFarBehind = 1.25;
    double shortest_ns = kSampleNs;
    for (const Entrant& entrant : entrants) shortest_ns = std::min(shortest_ns, std::max(entrant.times_ns[0], 1.0));
    const int64_t repeats = std::min<int64_t>(std::llround(kSampleNs / shortest_ns), kMostRepeats);
    for (Entrant& entrant : entrants) {
      if (repeats == 1) break;
      running_ = entrant.variant;
      entrant.sequence = bench_->record_repeats(contest.variants[entrant.variant], repeats);
      entrant.sequence->run();
      entrant.times_ns.clear();
    }
    double best_ns = INFINITY;
    for (size_t samples = 0; samples < (Clock::now() < deadline ? kMostSamples : kFewestSamples); ++samples) {
      for (Entrant& entrant : entrants) {
        std::vector<double>& times_ns = entrant.times_ns;
        if (samples >= 2 && std::ranges::min(times_ns) > kFarBehind * best_ns) continue;
        running_ = entrant.variant;
        times_ns.push_back(static_cast<double>(entrant.sequence->run().duration_ns) / static_cast<double>(repeats));
        best_ns = std::min(best_ns, times_ns.back());
      }
    }
  }

  void adopt(const Contest& contest) const {
    if (contest.none_runs()) {
      std::string reasons;
      for (const Candidate& candidate : contest.tuning.candidates)
        reasons += fmt::format("\n{}: {}", candidate.name, candidate.reason);
      throw system_failure("no variant of '{}' runs on the device:{}", contest.passes[0]->name, reasons);
    }
    for (ProgramPass* pass : contest.passes) *pass = variant_of(*pass, contest.tuning.winner);
  }

  Program& program_;
  const Device& device_;
  const DeviceOpener& open_;
  const TuneOptions& options_;
  const Progress& progress_;
  const VariantSource& source_;
  Clock::time_point end_ = Clock::now() + options_.budget;
  std::deque<Contest*> pending_;
  std::unique_ptr<TrialBench> bench_;
  bool has_baselines_ = false;
  size_t running_ = 0;  // the variant that an error from the device is laid to
};

}  // namespace

std::chrono::seconds default_tuning_budget() {
  constexpr int64_t kCoreSeconds = 48;
  return std::chrono::seconds(std::clamp<int64_t>(kCoreSeconds / static_cast<int64_t>(usable_cores()), 3, 10));
}

void tune(Program& program, const Device& device, const DeviceOpener& open, const TuneOptions& options,
          const Progress& progress, const VariantSource& variants, const std::function<void()>& meanwhile) {
  if (options.mode == TuneOptions::Mode::Off) return;
  if (options.mode == TuneOptions::Mode::OnGpus && device.info().kind == "software") return;
  Tuner(program, device, open, options, progress, variants).run(meanwhile);
}

}  // namespace wg
