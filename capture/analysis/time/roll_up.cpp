#include "capture/analysis/time/roll_up.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "capture/analysis/scopes.h"

namespace wg::capture {
namespace {

class Rows {
 public:
  size_t place_of(std::string_view name) {
    auto found = places_.find(name);
    if (found == places_.end()) {
      found = places_.emplace(name, rows_.size()).first;
      rows_.push_back({.name = std::string(name.empty() ? kNoName : name)});
    }
    return found->second;
  }

  RollUp& operator[](size_t place) { return rows_[place]; }

  std::vector<RollUp> slowest_first(const Timing& timing) && {
    std::erase_if(rows_, [](const RollUp& row) { return row.steps.empty(); });
    for (RollUp& row : rows_) row.share = timing.total_ns > 0 ? row.total_ns / timing.total_ns : 0;
    std::ranges::stable_sort(rows_, std::greater{}, &RollUp::total_ns);
    return std::move(rows_);
  }

 private:
  std::map<std::string, size_t, std::less<>> places_;
  std::vector<RollUp> rows_;
};

// Finds the row of each scope once.
class ScopeRows {
 public:
  ScopeRows(const Reader& reader, ScopeKind kind, Rows& rows)
      : reader_(reader), kind_(kind), rows_(rows), has_any_(reader.has_scopes(kind)) {
    places_[0] = rows.place_of("");
  }

  size_t place_of(Id innermost) {
    Id id = has_any_ ? innermost : 0;
    std::vector<Id> unnamed;
    while (!places_.contains(id)) {
      const Scope scope = reader_.scope(id);
      if (const std::string name = name_in(scope); !name.empty()) {
        places_[id] = rows_.place_of(name);
        if (std::string& root = rows_[places_[id]].root; root.empty() && kind_ == ScopeKind::Module)
          root = root_around(scope.kind == kind_ ? id : scope.forward);
      } else {
        unnamed.push_back(id);
        id = scope.parent;
      }
    }
    const size_t place = places_[id];
    for (const Id inner : unnamed) places_[inner] = place;
    return place;
  }

 private:
  // Empty where it is left to the scope around this one.
  std::string name_in(const Scope& scope) const {
    if (kind_ == ScopeKind::Operator) return scope.kind == kind_ ? scope.name : "";
    if (scope.kind == kind_) return scope.path;
    return scope.forward != 0 ? reader_.scope(scope.forward).path : "";
  }

  std::string root_around(Id id) const {
    std::string root;
    for (Scope scope; id != 0; id = scope.parent) {
      scope = reader_.scope(id);
      if (scope.kind == ScopeKind::Module) root = scope.path;
    }
    return root;
  }

  const Reader& reader_;
  ScopeKind kind_;
  Rows& rows_;
  bool has_any_;
  std::unordered_map<Id, size_t> places_;
};

std::vector<RollUp> roll_up_steps(const Reader& reader, const Timing& timing, RollUpBy by) {
  Rows rows;
  for (size_t index = 0; index < timing.steps.size(); ++index) {
    const StepTiming& step = timing.steps[index];
    const Launch& launch = reader.launch(step.launch);
    RollUp& row =
        rows[rows.place_of(by == RollUpBy::Kind ? reader.group(launch.group).kind : reader.kernel(launch.kernel).name)];
    row.steps.push_back(index);
    row.totals.add(timing.by_launch[launch.id - 1]);
    row.total_ns += step.total_ns;
  }
  return std::move(rows).slowest_first(timing);
}

// `place_of` gives the row of a pass.
void sum_passes(const Reader& reader, const Timing& timing, const PassChoice& choice, const Progress& progress,
                Rows& rows, const std::function<size_t(const Pass&)>& place_of) {
  constexpr size_t kMostIterations = 256;
  const std::span iterations = choice.iterations.last(std::min(choice.iterations.size(), kMostIterations));
  // The total is a sum of each group's median, so a row's is one of each of its groups' medians.
  std::map<std::pair<size_t, Id>, RunSums> sums;  // By row and group.
  std::set<std::pair<size_t, size_t>> steps;      // Rows and their steps.
  for_all_passes(reader, progress, [&](const Pass& pass) {
    const StepTiming* step = timing.step_of(pass.launch);
    if (step == nullptr || (choice.is_wanted && !choice.is_wanted(pass))) return;
    const size_t place = place_of(pass);
    RollUp& row = rows[place];
    steps.insert({place, step - timing.steps.data()});
    row.iterations_ns.resize(iterations.size());
    if (pass.run == timing.typical_run) row.totals.add(pass.id, pass.duration_ns, pass.disturbed);
    if (pass.disturbed || !is_measured(reader.run(pass.run))) return;
    sums[{place, step->group}].add(pass);
    const auto iteration = std::ranges::lower_bound(iterations, pass.id, {}, &Iteration::last_pass);
    if (iteration == iterations.end() || pass.id < iteration->first_pass) return;
    int64_t& sum_ns = row.iterations_ns[iteration - iterations.begin()];
    if (__builtin_add_overflow(sum_ns, pass.duration_ns, &sum_ns)) sum_ns = INT64_MAX;
  });
  for (const auto& [place, step] : steps) rows[place].steps.push_back(step);
  for (auto& [key, by_run] : sums) rows[key.first].total_ns += distribution_of(by_run.sums_ns).median_ns;
}

}  // namespace

std::vector<RollUp> roll_up(const Reader& reader, const Timing& timing, RollUpBy by, const PassChoice& choice,
                            const Progress& progress) {
  if (by == RollUpBy::Kernel || by == RollUpBy::Kind) return roll_up_steps(reader, timing, by);
  Rows rows;
  if (by == RollUpBy::Line) {
    SourceLines lines(reader);
    sum_passes(reader, timing, choice, progress, rows,
               [&](const Pass& pass) { return rows.place_of(lines.of(pass.stack)); });
  } else {
    ScopeRows scopes(reader, by == RollUpBy::Module ? ScopeKind::Module : ScopeKind::Operator, rows);
    sum_passes(reader, timing, choice, progress, rows, [&](const Pass& pass) { return scopes.place_of(pass.scope); });
  }
  return std::move(rows).slowest_first(timing);
}

}  // namespace wg::capture
