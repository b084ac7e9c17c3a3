#include "capture/analysis/time/iterations.h"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>
#include <utility>

#include "capture/analysis/time/period.h"
#include "capture/analysis/time/timeline.h"
#include "engine/base/scan.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

// "ProfilerStep#12" or "iteration 3", but not "layer 3".
bool names_an_iteration(const std::string& range) {
  constexpr std::array kWords{"step", "iter", "batch", "token"};
  if (range.empty() || std::isdigit(static_cast<unsigned char>(range.back())) == 0) return false;
  const std::string name = lower_case(range);
  return std::ranges::any_of(kWords, [&](const char* word) { return scan::contains(name, word); });
}

// Tells whether a scope lies in an optimiser's step.
class OptimiserScopes {
 public:
  explicit OptimiserScopes(const Reader& reader) : reader_(reader) {}

  bool contains(Id innermost) {
    std::vector<Scope> unknown;
    Id id = innermost;
    for (; !known_.contains(id); id = unknown.back().parent) unknown.push_back(reader_.scope(id));
    bool is_inside = known_[id];
    for (auto scope = unknown.rbegin(); scope != unknown.rend(); ++scope) {
      is_inside |= scope->kind == ScopeKind::Range && scope->name.starts_with("Optimizer.step#");
      known_[scope->id] = is_inside;
    }
    return is_inside;
  }

 private:
  const Reader& reader_;
  std::unordered_map<Id, bool> known_{{0, false}};
};

// The labels that number the iterations: those of the queue and depth that has the most.
class NumberedLabels {
 public:
  NumberedLabels(const Reader& reader, Id run) {
    std::map<std::pair<int64_t, int64_t>, std::vector<int64_t>> starts_ns;  // By depth and queue.
    reader.for_each_label(run, [&](const Label& label) {
      if (names_an_iteration(label.name)) starts_ns[{label.depth, label.queue}].push_back(label.start_ns);
    });
    if (starts_ns.empty()) return;
    const auto most = std::ranges::max_element(starts_ns, {}, [](const auto& row) { return row.second.size(); });
    starts_ns_ = std::move(most->second);
    std::ranges::sort(starts_ns_);
    is_on_host_ = queue_of(reader, most->first.second).is_host;
    if (!is_on_host_) return;
    reader.for_each_event(run, [&](const Event& event) {
      if (event.kind == "launch" || event.kind == "submit") calls_.emplace_back(event.correlation, event.start_ns);
    });
    std::ranges::sort(calls_);
  }

  // How many had begun when the pass was launched; 0 where that is unknown. So another thread's passes count too.
  int64_t begun_before(const Pass& pass) const {
    int64_t time_ns = pass.start_ns;
    if (is_on_host_) {
      const auto call = std::ranges::lower_bound(calls_, std::pair(pass.correlation, INT64_MIN));
      if (call == calls_.end() || call->first != pass.correlation) return 0;
      time_ns = call->second;
    }
    return std::ranges::upper_bound(starts_ns_, time_ns) - starts_ns_.begin();
  }

 private:
  std::vector<int64_t> starts_ns_;
  bool is_on_host_ = false;
  std::vector<std::pair<int64_t, int64_t>> calls_;  // Correlations and their times.
};

// The last pass of each iteration, by each basis. It takes one process's passes in order.
class Ends {
 public:
  Ends(const Reader& reader, const NumberedLabels& labels) : reader_(reader), optimiser_(reader), labels_(labels) {}

  void add(const Pass& pass) {
    const bool is_in_optimiser = optimiser_.contains(pass.scope);
    if (is_in_optimiser && !was_in_optimiser_) by_optimiser_.emplace_back();
    if (is_in_optimiser) by_optimiser_.back() = pass.id;
    was_in_optimiser_ = is_in_optimiser;

    const int64_t begun = labels_.begun_before(pass);
    if (begun > begun_labels_) by_ranges_.emplace_back();
    if (!by_ranges_.empty()) by_ranges_.back() = pass.id;
    begun_labels_ = std::max(begun_labels_, begun);

    // Grids are left out, since they grow with a sequence.
    const std::pair key{reader_.launch(pass.launch).kernel, pass.scope};
    symbols_.push_back(symbol_numbers_.try_emplace(key, symbol_numbers_.size()).first->second);
    passes_.push_back(pass.id);
  }

  size_t pass_count() const { return passes_.size(); }

  std::pair<Iterations::Basis, std::vector<Id>> best() const {
    if (by_optimiser_.size() > 1) return {Iterations::Basis::Optimiser, by_optimiser_};
    if (by_ranges_.size() > 1) return {Iterations::Basis::Ranges, by_ranges_};
    std::vector<Id> by_order;
    for (const size_t place : find_repetition_ends(symbols_)) by_order.push_back(passes_[place]);
    if (by_order.size() > 1) return {Iterations::Basis::LaunchOrder, by_order};
    return {};
  }

 private:
  const Reader& reader_;
  OptimiserScopes optimiser_;
  const NumberedLabels& labels_;
  std::vector<Id> by_optimiser_;
  bool was_in_optimiser_ = false;
  std::vector<Id> by_ranges_;
  int64_t begun_labels_ = 0;
  std::map<std::pair<Id, Id>, uint32_t> symbol_numbers_;
  std::vector<uint32_t> symbols_;
  std::vector<Id> passes_;
};

void for_run(const Reader& reader, Id run, const Progress& progress, const std::function<void(const Pass&)>& visit) {
  constexpr int64_t kPassesPerReport = 16384;
  int64_t done = 0;
  reader.for_each_pass(run, [&](const Pass& pass) {
    if (done++ % kPassesPerReport == 0) progress("Finding iterations", done, reader.run(run).pass_count);
    visit(pass);
  });
}

std::vector<Iteration> measure(const Reader& reader, Id run, const std::vector<Id>& ends, const Progress& progress) {
  std::vector<Iteration> all;
  std::optional<int64_t> latest_ns;
  for_run(reader, run, progress, [&](const Pass& pass) {
    if (pass.id > ends.back()) return;
    if (all.empty() || pass.id > all.back().last_pass) all.push_back({pass.id, ends[all.size()]});
    const int64_t from_ns = latest_ns.value_or(pass.start_ns);
    latest_ns = std::max(from_ns, pass.start_ns + pass.duration_ns);
    all.back().wall_ns += *latest_ns - from_ns;
    ++all.back().pass_count;
  });
  return all;
}

// Loading, compiling and tuning make the first iterations slower, or give them other passes.
void mark_warm_up(std::vector<Iteration>& all) {
  constexpr double kClearlySlower = 1.25;
  std::vector<int64_t> walls_ns;
  std::vector<int64_t> pass_counts;
  const size_t half = all.size() / 2;
  for (const Iteration& iteration : std::span(all).subspan(half)) {
    walls_ns.push_back(iteration.wall_ns);
    pass_counts.push_back(iteration.pass_count);
  }
  const double usual_ns = distribution_of(walls_ns).median_ns;
  const auto [fewest, most] = std::ranges::minmax(pass_counts);
  for (Iteration& iteration : std::span(all).first(half)) {
    const bool has_usual_passes = iteration.pass_count >= fewest && iteration.pass_count <= most;
    if (has_usual_passes && static_cast<double>(iteration.wall_ns) <= kClearlySlower * usual_ns) return;
    iteration.is_warm_up = true;
  }
}

}  // namespace

std::optional<size_t> Iterations::holding(Id pass) const {
  const auto found = std::ranges::lower_bound(all, pass, {}, &Iteration::last_pass);
  if (found == all.end() || pass < found->first_pass) return std::nullopt;
  return found - all.begin();
}

std::span<const Iteration> Iterations::steady() const {
  return {std::ranges::partition_point(all, &Iteration::is_warm_up), all.end()};
}

std::string_view describe(Iterations::Basis basis) {
  switch (basis) {
    case Iterations::Basis::Optimiser: return "the optimiser's steps";
    case Iterations::Basis::Ranges: return "numbered ranges";
    case Iterations::Basis::LaunchOrder: return "the repeating order of launches";
    case Iterations::Basis::None: break;
  }
  return {};
}

Iterations find_iterations(const Reader& reader, const Timing& timing, const Progress& progress) {
  if (timing.has_steps || timing.typical_run == 0) return {};
  const std::vector<Queue>& queues = reader.queues();
  const NumberedLabels labels(reader, timing.typical_run);
  std::map<Id, Ends> by_process;
  for_run(reader, timing.typical_run, progress, [&](const Pass& pass) {
    const Id process = pass.queue >= 0 && pass.queue < std::ssize(queues) ? queues[pass.queue].process : 0;
    by_process.try_emplace(process, reader, labels).first->second.add(pass);
  });
  if (by_process.empty()) return {};
  const auto busiest =
      std::ranges::max_element(by_process, {}, [](const auto& one) { return one.second.pass_count(); });
  const auto [basis, ends] = busiest->second.best();
  if (ends.empty()) return {};
  Iterations iterations{basis, measure(reader, timing.typical_run, ends, progress)};
  mark_warm_up(iterations.all);
  return iterations;
}

}  // namespace wg::capture
