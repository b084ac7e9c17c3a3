#include "capture/analysis/time/iteration_ends.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>
#include <utility>

#include "capture/analysis/scopes.h"
#include "capture/analysis/time/compiling.h"
#include "capture/analysis/time/period.h"
#include "capture/analysis/time/timeline.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

// "ProfilerStep#12", "iteration 3" or "train_step", but not "layer 3" or "nn.Module: TimeStep_2".
bool names_an_iteration(const std::string& range) {
  constexpr std::array kWords{"step", "iter", "iteration", "batch", "token", "frame"};
  constexpr size_t kLongest = 64;
  if (range.size() > kLongest || range.find_first_of("(<.") != std::string::npos || range.starts_with("nn.Module"))
    return false;
  const std::string words = lower_case(range.substr(0, range.find_last_not_of("0123456789 #_:=-/") + 1));
  return std::ranges::any_of(kWords, [&](const char* word) { return words.ends_with(word); });
}

bool is_numbered(const std::string& range) { return !range.empty() && range.back() >= '0' && range.back() <= '9'; }

struct ScopeFacts {
  bool is_in_optimiser = false;
  bool is_in_module = false;
  size_t place = 0;  // A hash of the modules and operators. Ranges are left out, since warm-up often lies outside them.
};

ScopeFacts facts_inside(ScopeFacts outer, const Scope& scope) {
  constexpr size_t kPrime = 1'000'003;
  if (scope.kind == ScopeKind::Range) {
    outer.is_in_optimiser |= scope.name.starts_with("Optimizer.step#");
  } else {
    outer.is_in_module |= scope.kind == ScopeKind::Module;
    outer.place = outer.place * kPrime + std::hash<std::string>()(scope.path + scope.name);
  }
  return outer;
}

// The labels that mark the iterations: numbered ones if there are any, of the queue and depth that has the most.
class IterationLabels {
 public:
  // Where several processes use devices, each has labels and correlations of its own.
  IterationLabels(const Reader& reader, Id run, Id process) {
    const bool is_alone = std::ranges::all_of(
        reader.queues(), [&](const Queue& queue) { return queue.is_host || queue.process == process; });
    const auto is_own = [&](int64_t queue) { return is_alone || process_of(reader, queue) == process; };
    std::map<std::tuple<bool, int64_t, int64_t>, Row> rows;  // By being numbered, depth and queue.
    reader.for_each_label(run, [&](const Label& label) {
      if (!is_own(label.queue) || !names_an_iteration(label.name)) return;
      const bool has_number = is_numbered(label.name);
      // On a device, a label is cut wherever another thread's passes come between its own.
      if (!has_number && !queue_of(reader, label.queue).is_host) return;
      Row& row = rows[{has_number, label.depth, label.queue}];
      if (!has_number || label.name != row.last_name) row.starts_ns.push_back(label.start_ns);
      row.last_name = label.name;
      row.end_ns = std::max(row.end_ns, label.start_ns + label.duration_ns);
    });
    if (rows.empty()) return;
    const auto best = std::ranges::max_element(
        rows, {}, [](const auto& one) { return std::pair(std::get<0>(one.first), one.second.starts_ns.size()); });
    row_ = std::move(best->second);
    std::ranges::sort(row_.starts_ns);
    is_on_host_ = queue_of(reader, std::get<2>(best->first)).is_host;
    if (!is_on_host_) return;
    reader.for_each_event(run, [&](const Event& event) {
      if ((event.kind == "launch" || event.kind == "submit") && is_own(event.queue))
        calls_.emplace_back(event.correlation, event.start_ns);
    });
    std::ranges::sort(calls_);
  }

  // How many had begun when the pass was launched, so that another thread's passes count too. 0 where that is unknown,
  // and after the last.
  int64_t begun_before(const Pass& pass) const {
    int64_t time_ns = pass.start_ns;
    if (is_on_host_) {
      const auto call = std::ranges::lower_bound(calls_, std::pair(pass.correlation, INT64_MIN));
      if (call == calls_.end() || call->first != pass.correlation) return 0;
      time_ns = call->second;
    }
    return time_ns > row_.end_ns ? 0 : std::ranges::upper_bound(row_.starts_ns, time_ns) - row_.starts_ns.begin();
  }

 private:
  struct Row {
    std::vector<int64_t> starts_ns;
    int64_t end_ns = INT64_MIN;
    std::string last_name;
  };

  Row row_;
  bool is_on_host_ = false;
  std::vector<std::pair<int64_t, int64_t>> calls_;  // Correlations and their times.
};

// The place of an iteration's last pass among those of its process.
using Places = std::vector<size_t>;

struct OptimiserStep {
  size_t end = 0;
  Id stack = 0;
};

// Where optimisers take turns, as a generator's and a discriminator's do, only the last of a turn ends an iteration.
Places ends_of(const Reader& reader, const std::vector<OptimiserStep>& steps) {
  constexpr size_t kMostOptimisers = 8;
  SourceLines lines(reader);
  std::set<std::string> others;  // The lines of those that step between the last one's last two steps.
  for (size_t back = 1; back < std::min(steps.size(), kMostOptimisers); ++back) {
    const std::string& line = lines.of(steps[steps.size() - 1 - back].stack);
    if (line == lines.of(steps.back().stack)) break;
    if (!others.insert(line).second || back + 1 == std::min(steps.size(), kMostOptimisers)) {
      others.clear();
      break;
    }
  }
  Places ends;
  for (const OptimiserStep& step : steps) {
    if (!others.contains(lines.of(step.stack))) ends.push_back(step.end);
  }
  return ends;
}

// Takes one process's passes in order.
class EndFinder {
 public:
  EndFinder(const Reader& reader, Id run, Id process)
      : reader_(reader), scopes_(reader, facts_inside), labels_(reader, run, process) {}

  void add(const Pass& pass) {
    const size_t place = passes_.size();
    const ScopeFacts& facts = scopes_.of(pass.scope);
    if (facts.is_in_optimiser && !was_in_optimiser_) steps_.emplace_back();
    if (facts.is_in_optimiser) steps_.back() = {place, pass.stack};
    was_in_optimiser_ = facts.is_in_optimiser;
    has_modules_ |= facts.is_in_module;

    if (const int64_t begun = labels_.begun_before(pass); begun > 0) {
      if (begun > begun_labels_) by_labels_.emplace_back();
      by_labels_.back() = place;
      begun_labels_ = std::max(begun_labels_, begun);
    }

    // Grids are left out, since they grow with a sequence.
    const uint64_t key = facts.place + static_cast<uint64_t>(reader_.launch(pass.launch).kernel);
    const auto [symbol, is_new] = symbol_numbers_.try_emplace(key, symbol_numbers_.size());
    if (is_new && place > 0 && pass.start_ns - latest_start_ns_ >= kLeastStallNs) stalls_.push_back(place);
    latest_start_ns_ = pass.start_ns;
    symbols_.push_back(symbol->second);
    passes_.push_back(pass.id);
  }

  IterationEnds finish() const {
    auto [basis, places] = best();
    IterationEnds ends{.basis = basis, .first_pass = passes_.front(), .pass_count = std::ssize(passes_)};
    ends.is_last_unfinished = is_followed_by_a_start(places);
    if (ends.is_last_unfinished) places.push_back(passes_.size() - 1);
    ends.last_passes.reserve(places.size());
    for (const size_t place : places) ends.last_passes.push_back(passes_[place]);
    return ends;
  }

 private:
  std::pair<IterationBasis, Places> best() const {
    const std::array stated{std::pair(IterationBasis::Optimiser, ends_of(reader_, steps_)),
                            std::pair(IterationBasis::Ranges, by_labels_)};
    // A few steps of training before a long evaluation are not the program's main loop.
    const auto holds_most = [&](const Places& places) { return 2 * (places.back() + 1) >= passes_.size(); };
    for (const size_t least : {2, 1}) {
      for (const auto& one : stated) {
        if (one.second.size() >= least && holds_most(one.second)) return one;
      }
    }
    // Tuning repeats one kernel after another, so its last repetitions span only a little of the whole.
    const Places ends = find_repetition_ends(symbols_);
    if (are_layers(ends)) return {};
    if (ends.size() > 1 && 3 * (ends.back() - ends.front()) >= passes_.size())
      return {IterationBasis::LaunchOrder, ends};
    for (const auto& one : stated) {
      if (one.second.size() > 1) return one;
    }
    if (const Places late = ends_after_compiling(); !late.empty()) return {IterationBasis::LaunchOrder, late};
    return {};
  }

  // One run of a network: other kernels come before and after the repetitions, and the host takes no part in between.
  bool are_layers(const Places& ends) const {
    constexpr size_t kMostLayers = 128;
    constexpr size_t kLeastPasses = 3;
    if (has_modules_ || ends.size() < 2 || ends.size() > kMostLayers) return false;
    const size_t period = ends.back() - ends[ends.size() - 2];
    const auto layer = std::span(symbols_).subspan(ends.back() + 1 - period, period);
    const std::set<uint32_t> known(layer.begin(), layer.end());
    const auto is_other = [&](uint32_t symbol) { return !known.contains(symbol); };
    if (period < kLeastPasses || !is_other(symbols_.front()) || !is_other(symbols_.back())) return false;

    const Pass first = reader_.pass(passes_[ends.front()]);
    const Pass last = reader_.pass(passes_[ends.back()]);
    bool has_host_work = false;
    reader_.for_each_event(first.run, [&](const Event& event) {
      if (event.kind == "submit") {
        has_host_work |= event.correlation > first.correlation && event.correlation <= last.correlation;
      } else if (event.kind == "wait" || event.kind == "copy") {
        const int64_t end_ns = event.start_ns + event.duration_ns;
        has_host_work |= end_ns >= first.start_ns && end_ns < last.start_ns;
      }
    });
    return !has_host_work;
  }

  // A compiler that tunes can launch more than the loop after it does. The loop is then the longest stretch between
  // the last few stalls, provided that it repeats more than one kernel.
  Places ends_after_compiling() const {
    constexpr size_t kMostTried = 3;
    std::span<const uint32_t> longest;
    size_t end = symbols_.size();
    for (size_t back = 1; back <= std::min(stalls_.size(), kMostTried); ++back) {
      const size_t start = stalls_[stalls_.size() - back];
      if (end - start > longest.size()) longest = std::span(symbols_).subspan(start, end - start);
      end = start;
    }
    Places ends = find_repetition_ends({longest.begin(), longest.end()});
    if (ends.size() < 3 || ends[2] - ends[1] < 2) return {};
    for (size_t& place : ends) place += static_cast<size_t>(longest.data() - symbols_.data());
    return ends;
  }

  // Whether the passes after the last iteration are the start of another, as where a program is stopped.
  bool is_followed_by_a_start(const Places& ends) const {
    if (ends.empty() || ends.back() + 1 == passes_.size()) return false;
    const size_t start = ends.size() > 1 ? ends[ends.size() - 2] + 1 : 0;
    const auto last = std::span(symbols_).subspan(start, ends.back() + 1 - start);
    const auto rest = std::span(symbols_).subspan(ends.back() + 1);
    if (rest.size() > last.size()) return false;
    const std::set<uint32_t> known(last.begin(), last.end());
    return 2 * std::ranges::count_if(rest, [&](uint32_t symbol) { return known.contains(symbol); }) > std::ssize(rest);
  }

  const Reader& reader_;
  InheritedFacts<ScopeFacts> scopes_;
  IterationLabels labels_;
  std::vector<OptimiserStep> steps_;
  bool was_in_optimiser_ = false;
  bool has_modules_ = false;
  Places by_labels_;
  int64_t begun_labels_ = 0;
  std::unordered_map<uint64_t, uint32_t> symbol_numbers_;
  std::vector<uint32_t> symbols_;
  std::vector<Id> passes_;
  Places stalls_;  // Of the passes that are new, and start long after the one before.
  int64_t latest_start_ns_ = 0;
};

}  // namespace

Id process_of(const Reader& reader, int64_t queue) {
  return queue >= 0 && queue < std::ssize(reader.queues()) ? reader.queues()[queue].process : 0;
}

void scan_passes(const Reader& reader, Id run, std::string_view stage, const Progress& progress,
                 const std::function<void(const Pass&)>& visit) {
  constexpr int64_t kPassesPerReport = 16384;
  int64_t done = 0;
  reader.for_each_pass(run, [&](const Pass& pass) {
    if (done++ % kPassesPerReport == 0) progress(stage, done, reader.run(run).pass_count);
    visit(pass);
  });
}

std::map<Id, IterationEnds> find_iteration_ends(const Reader& reader, Id run, const Progress& progress) {
  std::map<Id, EndFinder> finders;
  scan_passes(reader, run, "Finding iterations", progress, [&](const Pass& pass) {
    const Id process = process_of(reader, pass.queue);
    finders.try_emplace(process, reader, run, process).first->second.add(pass);
  });
  std::map<Id, IterationEnds> ends;
  for (const auto& [process, finder] : finders) ends[process] = finder.finish();
  return ends;
}

}  // namespace wg::capture
