#include "capture/analysis/diff/scopes.h"

#include <algorithm>
#include <set>

#include "capture/analysis/time/sites.h"
#include "capture/analysis/time/timing.h"
#include "capture/store/module_scopes.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using Step = PassPairs::Step;

// Where a pass came from.
struct Place {
  bool is_backward = false;
  std::string module;
  std::string operation;
  std::string line;
};

// A backward operator lies in the module of its forward one.
Place place_inside(const Reader& reader, Place outer, const Scope& scope) {
  if (scope.kind == ScopeKind::Module) outer.module = scope.path;
  if (scope.kind == ScopeKind::Operator) outer.operation = scope.name;
  if (scope.forward != 0) outer.module = reader.scope(scope.forward).path;
  outer.is_backward |= scope.forward != 0 || scope.name.starts_with("autograd::engine");
  return outer;
}

// Without its folder, which differs between two copies of a program.
std::string line_of(const Reader& reader, Id stack) {
  std::optional<Frame> frame = users_frame(reader.stack(stack));
  if (!frame) return {};
  frame->file.erase(0, frame->file.rfind('/') + 1);
  return describe(*frame);
}

// One capture's distinct places, and that of each of its passes.
struct Places {
  Places(const Reader& reader, Id run, const Progress& progress) {
    InheritedFacts<Place> scopes(
        reader, [&](const Place& outer, const Scope& scope) { return place_inside(reader, outer, scope); });
    std::map<std::pair<Id, Id>, uint32_t> numbers;
    scan_passes(reader, run, "Reading scopes", progress, [&](const Pass& pass) {
      const auto [number, is_new] = numbers.try_emplace({pass.scope, pass.stack}, all.size());
      by_step.push_back(number->second);
      if (!is_new) return;
      all.push_back(scopes.of(pass.scope));
      all.back().line = line_of(reader, pass.stack);
      for (std::string& path : enclosing_modules(all.back().module)) modules.insert(std::move(path));
    });
  }

  std::vector<Place> all;
  std::vector<uint32_t> by_step;
  std::set<std::string> modules;  // With those around them.
};

// The innermost module around that one that the other capture knows too.
std::string shared_module(const std::string& module, const Places& other) {
  const std::vector<std::string> paths = enclosing_modules(module);
  const auto found =
      std::find_if(paths.rbegin(), paths.rend(), [&](const std::string& path) { return other.modules.contains(path); });
  return found == paths.rend() ? "" : *found;
}

std::string name_of(const Place& place, AlignBy by, const Both<Places>& both, size_t side) {
  std::vector<std::string> parts;
  if (by == AlignBy::Operator) parts = {place.operation};
  if (by == AlignBy::Module) parts = {shared_module(place.module, both[1 - side])};
  if (by == AlignBy::Line) parts = {place.line};
  // Where one side knows only its root module, modules would only split the other's lines.
  const bool have_modules = std::min(both[kA].modules.size(), both[kB].modules.size()) > 1;
  if (by == AlignBy::Best) parts = {have_modules ? shared_module(place.module, both[1 - side]) : "", place.line};
  std::erase(parts, "");
  return (parts.empty() ? "(none)" : join(parts, ", ")) +
         (place.is_backward && by != AlignBy::Operator ? " (backward)" : "");
}

// Where only one side has iterations, each side's passes make one sample.
void number_samples(const Readers& readers, const Both<Iterations>& iterations, Alignment& alignment,
                    PassPairs& passes) {
  alignment.is_per_iteration = !iterations[kA].all.empty() && !iterations[kB].all.empty();
  if (!alignment.is_per_iteration) return;
  for (const size_t side : {kA, kB}) {
    for (Step& step : passes.steps[side]) {
      const std::optional<size_t> index = iterations[side].holding(step.pass);
      const bool is_sampled = index && iterations[side].all[*index].is_steady() &&
                              process_of(*readers[side], step.queue) == iterations[side].process;
      step.sample = is_sampled ? static_cast<int32_t>(*index) : -1;
      step.iterations = is_sampled ? static_cast<int32_t>(iterations[side].all[*index].count) : 1;
    }
  }
}

// A match's passes are those of the last sample.
void fill_matches(const Readers& readers, const PassPairs& passes, Alignment& alignment) {
  for (const size_t side : {kA, kB}) {
    alignment.by_launch[side].assign(readers[side]->launches().size(), Alignment::kNone);
    const std::vector<Step>& steps = passes.steps[side];
    const Step last = steps.empty() ? Step() : std::ranges::max(steps, {}, &Step::sample);
    std::set<std::pair<size_t, Id>> listed;
    for (const Step& step : steps) {
      Match& match = alignment.matches[step.match];
      alignment.by_launch[side][step.launch - 1] = step.match;
      if (listed.insert({step.match, step.launch}).second) match.launches[side].push_back(step.launch);
      if (step.sample == last.sample) ++match.passes[side];
    }
    for (Match& match : alignment.matches)
      match.passes[side] = (match.passes[side] + last.iterations - 1) / last.iterations;
  }
  for (Match& match : alignment.matches) match.paired = std::ranges::min(match.passes);
}

// A visit is the passes in a row that have one match. Its last pass leaves what the line or module computes.
void pair_visits(const Both<Iterations>& iterations, PassPairs& passes) {
  std::map<std::pair<int64_t, size_t>, Both<std::vector<size_t>>> ends;  // By iteration and match.
  for (const size_t side : {kA, kB}) {
    const std::vector<Step>& steps = passes.steps[side];
    for (size_t at = 0; at < steps.size(); ++at) {
      const std::optional<size_t> index = iterations[side].holding(steps[at].pass);
      const bool goes_on = at + 1 < steps.size() && steps[at + 1].match == steps[at].match &&
                           iterations[side].holding(steps[at + 1].pass) == index;
      if (!goes_on) ends[{index ? iterations[side].all[*index].number : 0, steps[at].match}][side].push_back(at);
    }
  }
  for (const auto& entry : ends) {
    const Both<std::vector<size_t>>& visits = entry.second;
    for (size_t i = 0; visits[kA].size() == visits[kB].size() && i < visits[kA].size(); ++i)
      passes.pairs.push_back({visits[kA][i], visits[kB][i]});
  }
  std::ranges::sort(passes.pairs);
}

}  // namespace

bool have_other_operators(const Readers& readers, const Progress& progress) {
  constexpr double kLeastScopeShare = 0.15;
  const auto has_operators = [](const Reader* reader) {
    return !has_repeats(*reader) && reader->has_scopes(ScopeKind::Operator);
  };
  if (!std::ranges::all_of(readers, has_operators)) return false;
  // A pass's group is its operator. Those of warming up are left out, since a compiler runs eager operators then.
  Both<std::map<std::string_view, double>> shares;
  for (const size_t side : {kA, kB}) {
    const Reader& reader = *readers[side];
    const std::vector<Site> sites = find_sites(reader, progress);
    if (std::ranges::none_of(sites, &Site::stack) && !reader.has_scopes(ScopeKind::Module)) return false;
    double all = 0;
    for (const Site& site : sites) all += static_cast<double>(site.totals.passes);
    for (const Site& site : sites)
      shares[side][reader.group(reader.launch(site.launch).group).name] +=
          static_cast<double>(site.totals.passes) / all;
  }
  const auto own_share = [&](size_t side) {
    double sum = 0;
    for (const auto& one : shares[side]) sum += shares[1 - side].contains(one.first) ? 0 : one.second;
    return sum;
  };
  return own_share(kA) >= kLeastScopeShare && own_share(kB) >= kLeastScopeShare;
}

Alignment align_by_scope(const Readers& readers, AlignBy by, PassPairs& passes, const Progress& progress) {
  const auto places_of = [&](size_t side) {
    const Reader& reader = *readers[side];
    if (passes.steps[side].empty())
      throw bad_input("{} has no passes, so it cannot be aligned by scope", reader.path());
    if (has_repeats(reader))
      throw bad_input("{} has repeated runs, which are aligned by step and not by scope", reader.path());
    return Places(reader, reader.pass(passes.steps[side].front().pass).run, progress);
  };
  const Both<Places> places{places_of(kA), places_of(kB)};
  Alignment alignment{.by_scope = true};
  Symbols<std::string> names;
  for (const size_t side : {kA, kB}) {
    std::vector<size_t> matches;
    for (const Place& place : places[side].all) {
      const std::string name = name_of(place, by, places, side);
      matches.push_back(names(name));
      if (matches.back() == alignment.matches.size()) alignment.matches.push_back({name});
    }
    for (size_t at = 0; at < passes.steps[side].size(); ++at)
      passes.steps[side][at].match = matches[places[side].by_step.at(at)];
  }
  const Both<Iterations> iterations{find_iterations(*readers[kA], progress), find_iterations(*readers[kB], progress)};
  number_samples(readers, iterations, alignment, passes);
  fill_matches(readers, passes, alignment);
  pair_visits(iterations, passes);
  return alignment;
}

}  // namespace wg::capture
