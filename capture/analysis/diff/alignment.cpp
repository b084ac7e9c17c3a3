#include "capture/analysis/diff/alignment.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

#include "capture/analysis/diff/scopes.h"
#include "capture/analysis/time/timeline.h"

namespace wg::capture {
namespace {

using Step = PassPairs::Step;
// For each launch of each side, a number that the launches of one match share.
using Keys = Both<std::vector<size_t>>;

constexpr size_t kNone = Alignment::kNone;

size_t index_of(Id id) { return static_cast<size_t>(id - 1); }

std::vector<Step> read_steps(const Reader& reader, const Progress& progress) {
  constexpr size_t kPassesPerReport = 16384;
  const auto run = std::ranges::max_element(
      reader.runs(), {}, [](const Run& one) { return std::pair(one.pass_count, one.kind == RunKind::Values); });
  std::vector<Step> steps;
  if (run == reader.runs().end()) return steps;
  reader.for_each_pass(run->id, [&](const Pass& pass) {
    if (steps.size() % kPassesPerReport == 0) progress("Reading passes", std::ssize(steps), run->pass_count);
    steps.push_back({pass.id, pass.launch, pass.queue, pass.disturbed ? -1 : pass.duration_ns,
                     pass.disturbed && pass.duration_ns == 0});
  });
  return steps;
}

class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  size_t root(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void join(size_t one, size_t other) { parents_[root(one)] = root(other); }

 private:
  std::vector<size_t> parents_;
};

// Clusters the groups of both captures, which are numbered together, A's first.
class NodeClusters {
 public:
  explicit NodeClusters(const Readers& readers)
      : readers_(readers),
        sets_(readers[kA]->groups().size() + readers[kB]->groups().size()),
        has_partner_(readers[kA]->groups().size() + readers[kB]->groups().size()) {
    for (const size_t side : {kA, kB}) list_holders(side);
    join_at_home();
    for (const size_t side : {kA, kB}) join_strays(side);
  }

  bool found_any() const { return std::ranges::count(has_partner_, true) > 0; }

  // Groups with no nodes go by their names.
  Keys keys() {
    Symbols<std::string_view> names;
    Keys keys;
    for (const size_t side : {kA, kB}) {
      for (const Launch& launch : readers_[side]->launches()) {
        const Group& group = readers_[side]->group(launch.group);
        keys[side].push_back(group.nodes.empty() ? has_partner_.size() + names(group.name)
                                                 : sets_.root(number_of(side, group)));
      }
    }
    return keys;
  }

 private:
  struct Holders {
    std::vector<size_t> all;
    std::vector<size_t> namesakes;

    // A view, or a step cheap enough to repeat, is listed by every group that reads through it. It has a home only in
    // the groups that are named after it: through the others it would glue the whole model together.
    const std::vector<size_t>& homes() const { return all.size() == 1 ? all : namesakes; }
  };

  size_t number_of(size_t side, const Group& group) const {
    return index_of(group.id) + (side == kA ? 0 : readers_[kA]->groups().size());
  }

  void list_holders(size_t side) {
    std::map<std::string_view, int> occurrences;
    for (const Node& node : readers_[side]->nodes())
      symbols_[side].push_back(nodes_({node.name, occurrences[node.name]++}));
    holders_.resize(nodes_.size());
    for (const Group& group : readers_[side]->groups()) {
      for (const Id node : group.nodes) {
        Holders& holders = holders_[symbols_[side][index_of(node)]][side];
        holders.all.push_back(number_of(side, group));
        if (readers_[side]->node(node).name == group.name) holders.namesakes.push_back(holders.all.back());
      }
    }
  }

  void join(size_t one, size_t other) {
    sets_.join(one, other);
    has_partner_[one] = true;
    has_partner_[other] = true;
  }

  void join_at_home() {
    for (const Both<Holders>& node : holders_) {
      if (node[kA].homes().empty() || node[kB].homes().empty()) continue;
      for (const size_t group : node[kA].homes()) join(group, node[kB].homes().front());
      for (const size_t group : node[kB].homes()) join(group, node[kA].homes().front());
    }
  }

  // A group that is still alone, such as an unfused Reshape, joins just one cluster and so cannot bridge two. One with
  // a node that the other capture lacks is new work, whatever views it reads through.
  void join_strays(size_t side) {
    const auto others = [&](Id node) -> const std::vector<size_t>& {
      return holders_[symbols_[side][index_of(node)]][1 - side].all;
    };
    for (const Group& group : readers_[side]->groups()) {
      if (has_partner_[number_of(side, group)] || group.nodes.empty()) continue;
      const auto& fewest = others(std::ranges::min(group.nodes, {}, [&](Id node) { return others(node).size(); }));
      if (!fewest.empty()) join(number_of(side, group), fewest.front());
    }
  }

  Readers readers_;
  Symbols<std::pair<std::string_view, int>> nodes_;
  Both<std::vector<size_t>> symbols_;   // By node.
  std::vector<Both<Holders>> holders_;  // By symbol.
  DisjointSets sets_;
  std::vector<bool> has_partner_;
};

const std::string& name_of_launch(const Reader& reader, const Launch& launch) {
  return launch.name.empty() ? reader.kernel(launch.kernel).name : launch.name;
}

// Pairs passes by name and order.
class NamePairing {
 public:
  NamePairing(const Readers& readers, PassPairs& passes, const Progress& progress)
      : readers_(readers), passes_(passes), progress_(progress) {
    Symbols<std::string_view> names;
    for (const size_t side : {kA, kB}) {
      for (const Launch& launch : readers[side]->launches())
        keys_[side].push_back(names(name_of_launch(*readers[side], launch)));
    }
    separate_queues();
    pair_up();
    if (adopt_new_names(&NamePairing::pair_by_bindings)) pair_up();
    if (adopt_new_names(&NamePairing::pair_by_place)) pair_up();
    std::ranges::sort(passes_.pairs, {}, [&](const Both<size_t>& pair) { return passes_.steps[kA][pair[kA]].pass; });
  }

  const Keys& keys() const { return keys_; }

 private:
  const Launch& launch_at(size_t side, size_t step) const {
    return readers_[side]->launch(passes_.steps[side][step].launch);
  }
  size_t slot_count(size_t side, size_t step) const { return readers_[side]->bindings(launch_at(side, step)).size(); }
  Both<size_t> lengths() const { return {passes_.steps[kA].size(), passes_.steps[kB].size()}; }

  Both<std::vector<size_t>> spelled(const Keys& keys) const {
    Both<std::vector<size_t>> symbols;
    for (const size_t side : {kA, kB}) {
      for (const Step& step : passes_.steps[side]) symbols[side].push_back(keys[side][index_of(step.launch)]);
    }
    return symbols;
  }

  // How queues interleave is chance, so each is aligned with its counterpart: the one of its name, or else of its
  // place.
  void separate_queues() {
    Both<std::map<int64_t, std::string>> queues;
    Both<std::set<std::string>> names;
    for (const size_t side : {kA, kB}) {
      for (const Step& step : passes_.steps[side]) queues[side].try_emplace(step.queue);
      for (auto& [number, name] : queues[side]) names[side].insert(name = queue_of(*readers_[side], number).name);
    }
    if (queues[kA].size() < 2 || queues[kA].size() != queues[kB].size()) return;
    for (const size_t side : {kA, kB}) {
      std::vector<Step>& steps = passes_.steps[side];
      std::ranges::stable_sort(steps, {}, &Step::queue);
      const auto name_of = [&](const Step& step) -> const std::string& { return queues[side].at(step.queue); };
      if (names[kA] == names[kB]) std::ranges::stable_sort(steps, {}, name_of);
    }
  }

  // Among passes of one name, the grid tells which is the new one. It is heeded only where that loses no pair.
  void pair_up() {
    const auto names = spelled(keys_);
    passes_.pairs = common_subsequence(names[kA], names[kB], progress_, &passes_.is_rough);
    if (names[kA] == names[kB]) return;
    Symbols<std::tuple<size_t, int64_t, int64_t, int64_t>> shapes;
    Keys finer;
    for (const size_t side : {kA, kB}) {
      for (const Launch& launch : readers_[side]->launches())
        finer[side].push_back(shapes({keys_[side][index_of(launch.id)], launch.grid.x, launch.grid.y, launch.grid.z}));
    }
    const auto grids = spelled(finer);
    std::vector<Both<size_t>> pairs = common_subsequence(grids[kA], grids[kB], progress_);
    for (const Gap& gap : gaps_between(pairs, lengths())) {
      if (gap.length(kA) == 0 || gap.length(kB) == 0) continue;
      const auto within = [&](size_t side) {
        return std::span(names[side]).subspan(gap.start[side], gap.length(side));
      };
      for (const Both<size_t>& pair : common_subsequence(within(kA), within(kB), progress_))
        pairs.push_back({gap.start[kA] + pair[kA], gap.start[kB] + pair[kB]});
    }
    std::ranges::sort(pairs);
    if (pairs.size() >= passes_.pairs.size()) passes_.pairs = std::move(pairs);
  }

  // The steps of a gap that lie in the very same place on both sides.
  std::vector<Both<size_t>> pair_by_place(const Gap& gap) const {
    std::vector<Both<size_t>> pairs;
    for (size_t i = 0; gap.length(kA) == gap.length(kB) && i < gap.length(kA); ++i)
      pairs.push_back({gap.start[kA] + i, gap.start[kB] + i});
    return pairs;
  }

  // Where one side has more steps, such as the casts of an fp16 run: those whose bindings have the same names, if each
  // side has as many of them.
  std::vector<Both<size_t>> pair_by_bindings(const Gap& gap) const {
    if (gap.length(kA) == gap.length(kB) || gap.length(kA) == 0 || gap.length(kB) == 0) return {};
    std::map<std::vector<std::string>, Both<std::vector<size_t>>> alike;
    for (const size_t side : {kA, kB}) {
      for (size_t step = gap.start[side]; step < gap.end[side]; ++step) {
        std::vector<std::string> names;
        for (const Binding& binding : readers_[side]->bindings(launch_at(side, step))) names.push_back(binding.name);
        if (!names.empty() && !names[0].empty()) alike[names][side].push_back(step);
      }
    }
    std::vector<Both<size_t>> pairs;
    for (const auto& entry : alike) {
      const Both<std::vector<size_t>>& steps = entry.second;
      for (size_t i = 0; steps[kA].size() == steps[kB].size() && i < steps[kA].size(); ++i)
        pairs.push_back({steps[kA][i], steps[kB][i]});
    }
    return pairs;
  }

  // A kernel that is named after its code changes its name when edited. A name that only B has is taken for one that
  // only A has, where `propose` pairs their steps and they have as many slots.
  bool adopt_new_names(std::vector<Both<size_t>> (NamePairing::*propose)(const Gap&) const) {
    const auto names = spelled(keys_);
    const Both<std::set<size_t>> known{std::set<size_t>(names[kA].begin(), names[kA].end()),
                                       std::set<size_t>(names[kB].begin(), names[kB].end())};
    std::map<size_t, size_t> old_names;
    std::set<size_t> taken;
    for (const Gap& gap : gaps_between(passes_.pairs, lengths())) {
      for (const auto& [a, b] : (this->*propose)(gap)) {
        if (known[kB].contains(names[kA][a]) || known[kA].contains(names[kB][b]) || old_names.contains(names[kB][b]) ||
            slot_count(kA, a) != slot_count(kB, b))
          continue;
        if (taken.insert(names[kA][a]).second) old_names[names[kB][b]] = names[kA][a];
      }
    }
    for (size_t& key : keys_[kB]) {
      if (const auto found = old_names.find(key); found != old_names.end()) key = found->second;
    }
    return !old_names.empty();
  }

  Readers readers_;
  PassPairs& passes_;
  const Progress& progress_;
  Keys keys_;
};

// A's order, with each match that only B has after the one that it follows there.
std::map<size_t, size_t> order_keys(const Keys& keys, const PassPairs& passes) {
  std::map<size_t, std::pair<Id, Id>> places;
  for (const Step& step : passes.steps[kA]) places.try_emplace(keys[kA][index_of(step.launch)], step.pass, 0);
  Id previous = 0;
  for (const Step& step : passes.steps[kB])
    previous = places.try_emplace(keys[kB][index_of(step.launch)], previous, step.pass).first->second.first;
  std::vector<std::pair<std::pair<Id, Id>, size_t>> sorted;
  sorted.reserve(places.size());
  for (const auto& [key, place] : places) sorted.emplace_back(place, key);
  std::ranges::sort(sorted);
  std::map<size_t, size_t> order;
  for (size_t i = 0; i < sorted.size(); ++i) order[sorted[i].second] = i;
  return order;
}

// A cluster takes its name from the side that fused more.
std::string cluster_name(const Readers& readers, const Match& match) {
  Both<std::set<Id>> groups;
  for (const size_t side : {kA, kB}) {
    for (const Id launch : match.launches[side]) groups[side].insert(readers[side]->launch(launch).group);
  }
  const size_t side = groups[kA].empty() || (!groups[kB].empty() && groups[kB].size() < groups[kA].size()) ? kB : kA;
  const Reader& reader = *readers[side];
  const std::string& name =
      reader.group(std::ranges::max(groups[side], {}, [&](Id group) { return reader.group(group).flops; })).name;
  return groups[side].size() == 1 ? name : fmt::format("{} and {} more", name, groups[side].size() - 1);
}

std::string shared_name(const Readers& readers, const Match& match) {
  const auto name = [&](size_t side) -> const std::string& {
    return name_of_launch(*readers[side], readers[side]->launch(match.launches[side].front()));
  };
  if (!match.is_shared()) return name(match.passes[kA] > 0 ? kA : kB);
  return name(kA) == name(kB) ? name(kA) : fmt::format("{} → {}", name(kA), name(kB));
}

Alignment gather_matches(const Readers& readers, const Keys& keys, PassPairs& passes, bool by_node) {
  const std::map<size_t, size_t> order = order_keys(keys, passes);
  Alignment alignment{.by_node = by_node, .is_rough = passes.is_rough, .matches = std::vector<Match>(order.size())};
  for (const size_t side : {kA, kB}) {
    alignment.by_launch[side].assign(keys[side].size(), kNone);
    for (Step& step : passes.steps[side]) {
      size_t& match = alignment.by_launch[side][index_of(step.launch)];
      if (match == kNone) {
        match = order.at(keys[side][index_of(step.launch)]);
        alignment.matches[match].launches[side].push_back(step.launch);
      }
      step.match = match;
      ++alignment.matches[match].passes[side];
    }
  }
  for (const Both<size_t>& pair : passes.pairs)
    ++alignment.matches[alignment.match_of(kA, passes.steps[kA][pair[kA]].launch)].paired;
  for (Match& match : alignment.matches) {
    match.name = by_node ? cluster_name(readers, match) : shared_name(readers, match);
    if (by_node) match.paired = std::ranges::min(match.passes);
  }
  return alignment;
}

}  // namespace

std::pair<Alignment, PassPairs> align(const Readers& readers, const Progress& progress, AlignBy by) {
  PassPairs passes{.steps = {read_steps(*readers[kA], progress), read_steps(*readers[kB], progress)}};
  const bool is_fused_otherwise = by != AlignBy::Kernel && have_other_operators(readers, progress);
  if (is_fused_otherwise || (by != AlignBy::Best && by != AlignBy::Kernel)) {
    Alignment alignment = align_by_scope(readers, by, passes, progress);
    alignment.is_fused_otherwise = is_fused_otherwise;
    return {std::move(alignment), std::move(passes)};
  }
  NodeClusters clusters(readers);
  // Only a graph's node runs once in a run. Without tensors, a node is a kind of operator with any number of passes.
  const bool by_node =
      by == AlignBy::Best && clusters.found_any() && !readers[kA]->tensors().empty() && !readers[kB]->tensors().empty();
  const Keys keys = by_node ? clusters.keys() : NamePairing(readers, passes, progress).keys();
  Alignment alignment = gather_matches(readers, keys, passes, by_node);
  return {std::move(alignment), std::move(passes)};
}

}  // namespace wg::capture
