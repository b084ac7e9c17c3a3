#include "capture/analysis/time/roll_up.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "capture/analysis/scopes.h"
#include "engine/base/text.h"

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

  size_t size() const { return rows_.size(); }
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
        if (std::vector<Level>& levels = rows_[places_[id]].levels; levels.empty() && kind_ == ScopeKind::Module)
          levels = modules_around(scope.kind == kind_ ? id : scope.forward);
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

  // PyTorch's paths leave the root out, and a module that is no attribute of its caller starts a path of its own.
  std::vector<Level> modules_around(Id id) const {
    std::vector<Level> levels;
    for (const Scope& scope : scopes_around(reader_, {.scope = id})) {
      const std::string outer = levels.empty() ? "" : levels.back().path;
      if (scope.kind != ScopeKind::Module || scope.path == outer) continue;
      levels.push_back({scope.path, scope.path.substr(scope.path.starts_with(outer + ".") ? outer.size() + 1 : 0)});
    }
    return levels;
  }

  const Reader& reader_;
  ScopeKind kind_;
  Rows& rows_;
  bool has_any_;
  std::unordered_map<Id, size_t> places_;
};

// The last steady iterations, as the columns of RollUp::iterations_ns.
class Columns {
 public:
  Columns(const Reader& reader, const Iterations* iterations) : reader_(reader) {
    constexpr size_t kMostIterations = 256;
    constexpr int64_t kEnoughPasses = 250'000;
    if (iterations == nullptr) return;
    process_ = iterations->process;
    int64_t passes = 0;
    for (auto one = iterations->all.rbegin(); one != iterations->all.rend(); ++one) {
      if (!one->is_steady()) continue;
      steady_.insert(steady_.begin(), *one);
      passes += std::clamp<int64_t>(one->pass_count, 0, kEnoughPasses);
      if (steady_.size() == kMostIterations || passes >= kEnoughPasses) break;
    }
  }

  void for_each_pass(const std::function<void(const Pass&)>& visit) const {
    constexpr Id kPassesAtOnce = 65536;
    for (const Iteration& iteration : steady_) {
      for (Id first = iteration.first_pass; first <= iteration.last_pass; first += kPassesAtOnce) {
        const std::vector<Pass> passes =
            reader_.passes(first, std::min(first + kPassesAtOnce - 1, iteration.last_pass));
        if (passes.empty()) break;
        std::ranges::for_each(passes, visit);
      }
    }
  }

  size_t size() const { return steady_.size(); }

  void add(const Pass& pass, std::vector<int64_t>& sums_ns) const {
    const auto iteration = std::ranges::lower_bound(steady_, pass.id, {}, &Iteration::last_pass);
    if (iteration == steady_.end() || pass.id < iteration->first_pass || process_of(reader_, pass.queue) != process_)
      return;
    int64_t& sum_ns = sums_ns[iteration - steady_.begin()];
    if (__builtin_add_overflow(sum_ns, pass.duration_ns, &sum_ns)) sum_ns = INT64_MAX;
  }

  void take_means(std::vector<int64_t>& sums_ns) const {
    for (size_t column = 0; column < sums_ns.size(); ++column) sums_ns[column] /= steady_[column].count;
  }

 private:
  const Reader& reader_;
  Id process_ = 0;
  std::vector<Iteration> steady_;
};

std::vector<RollUp> roll_up_steps(const Reader& reader, const Timing& timing, RollUpBy by, const Columns& columns) {
  Rows rows;
  std::vector<size_t> places(reader.launches().size(), SIZE_MAX);
  for (size_t index = 0; index < timing.steps.size(); ++index) {
    const StepTiming& step = timing.steps[index];
    const Launch& launch = reader.launch(step.launch);
    places[launch.id - 1] =
        rows.place_of(by == RollUpBy::Kind ? reader.group(launch.group).kind : reader.kernel(launch.kernel).name);
    RollUp& row = rows[places[launch.id - 1]];
    row.iterations_ns.resize(columns.size());
    row.steps.push_back(index);
    row.totals.add(timing.by_launch[launch.id - 1]);
    row.total_ns += step.total_ns;
  }
  columns.for_each_pass([&](const Pass& pass) {
    if (places[pass.launch - 1] != SIZE_MAX && !pass.disturbed)
      columns.add(pass, rows[places[pass.launch - 1]].iterations_ns);
  });
  for (size_t place = 0; place < rows.size(); ++place) columns.take_means(rows[place].iterations_ns);
  return std::move(rows).slowest_first(timing);
}

// Both give the outermost first.
std::vector<std::string> lines_around(const Reader& reader, const Pass& pass) {
  std::vector<std::string> lines;
  for (const Frame& frame : users_frames(reader.stack(pass.stack))) lines.insert(lines.begin(), describe(frame));
  return lines;
}

std::vector<std::string> operators_around(const Reader& reader, const Pass& pass) {
  std::vector<std::string> names;
  for (const Scope& scope : scopes_around(reader, pass)) {
    if (scope.kind == ScopeKind::Operator) names.push_back(scope.name);
  }
  return names;
}

std::vector<Level> levels_of(const std::vector<std::string>& names) {
  std::vector<Level> levels;
  levels.reserve(names.size());
  for (const std::string& name : names)
    levels.push_back({levels.empty() ? name : levels.back().path + " › " + name, name});
  return levels;
}

// `place_of` gives the row of a pass.
void sum_passes(const Reader& reader, const Timing& timing, const PassChoice& choice, const Progress& progress,
                Rows& rows, const std::function<size_t(const Pass&)>& place_of) {
  const Columns columns(reader, choice.iterations);
  // The total is a sum of each group's median, so a row's is one of each of its groups' medians.
  std::map<std::pair<size_t, Id>, RunSums> sums;  // By row and group.
  std::set<std::pair<size_t, size_t>> steps;      // Rows and their steps.
  for_all_passes(reader, progress, [&](const Pass& pass) {
    const StepTiming* step = timing.step_of(pass.launch);
    if (step == nullptr || (choice.is_wanted && !choice.is_wanted(pass))) return;
    const size_t place = place_of(pass);
    RollUp& row = rows[place];
    steps.insert({place, step - timing.steps.data()});
    row.iterations_ns.resize(columns.size());
    if (pass.run == timing.typical_run) row.totals.add(pass.id, pass.duration_ns, pass.disturbed);
    if (pass.disturbed || !is_measured(reader.run(pass.run))) return;
    sums[{place, step->group}].add(pass);
    columns.add(pass, row.iterations_ns);
  });
  for (const auto& [place, step] : steps) rows[place].steps.push_back(step);
  for (auto& [key, by_run] : sums) rows[key.first].total_ns += distribution_of(by_run.sums_ns).median_ns;
  for (size_t place = 0; place < rows.size(); ++place) columns.take_means(rows[place].iterations_ns);
}

}  // namespace

double steady_weight(const std::vector<int64_t>& iterations_ns, double total_ns) {
  return iterations_ns.empty() ? total_ns : std::accumulate(iterations_ns.begin(), iterations_ns.end(), 0.0);
}

std::vector<RollUp> roll_up(const Reader& reader, const Timing& timing, RollUpBy by, const PassChoice& choice,
                            const Progress& progress) {
  if (by == RollUpBy::Kind || by == RollUpBy::Kernel)
    return roll_up_steps(reader, timing, by, Columns(reader, choice.iterations));
  Rows rows;
  if (by == RollUpBy::NestedOperator || by == RollUpBy::NestedLine) {
    std::unordered_map<Id, size_t> places;
    sum_passes(reader, timing, choice, progress, rows, [&](const Pass& pass) {
      const auto [place, is_new] = places.try_emplace(by == RollUpBy::NestedLine ? pass.stack : pass.scope);
      if (is_new) {
        const std::vector<std::string> names =
            by == RollUpBy::NestedLine ? lines_around(reader, pass) : operators_around(reader, pass);
        place->second = rows.place_of(join(names, " › "));
        rows[place->second].levels = levels_of(names);
      }
      return place->second;
    });
  } else if (by == RollUpBy::Line) {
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
