#include "capture/analysis/diff/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "capture/analysis/diff/error_flow.h"
#include "capture/analysis/diff/rounding.h"
#include "capture/analysis/diff/value_tally.h"
#include "capture/store/snapshot_hashes.h"

namespace wg::capture {
namespace {

// Leaves out what means nothing outside its own capture: stats, the scales of packed weights, and the steps inside a
// node, whose names end in a serial number after a #.
std::map<std::string_view, const PlannedTensor*> comparable_tensors(const Reader& reader) {
  std::set<std::string_view> model_names;
  for (const Node& node : reader.nodes()) {
    model_names.insert(node.inputs.begin(), node.inputs.end());
    model_names.insert(node.outputs.begin(), node.outputs.end());
  }
  std::set<Id> parameters;
  for (const PlannedTensor& tensor : reader.tensors()) {
    if (const Quantisation* packing = reader.quantisation(tensor.id))
      parameters.insert({packing->scales.tensor, packing->zero_points.tensor});
  }
  std::map<std::string_view, const PlannedTensor*> tensors;
  for (const PlannedTensor& tensor : reader.tensors()) {
    const bool is_inner = tensor.kind == "activation" && !model_names.empty() && !model_names.contains(tensor.name);
    if (tensor.kind != "stats" && !is_inner && !(tensor.kind == "weight" && parameters.contains(tensor.id)))
      tensors.emplace(tensor.name, &tensor);
  }
  return tensors;
}

const std::string& name_of(const Reader& reader, Id launch) {
  const Launch& record = reader.launch(launch);
  return record.name.empty() ? reader.kernel(record.kernel).name : record.name;
}

// Whether most passes of the longer run have a counterpart of their own name.
bool shares_kernels(const Readers& readers, const PassPairs& passes) {
  const auto is_shared = [&](const Both<size_t>& pair) {
    return name_of(*readers[kA], passes.steps[kA][pair[kA]].launch) ==
           name_of(*readers[kB], passes.steps[kB][pair[kB]].launch);
  };
  const auto names_in = [&](size_t side) {
    std::set<std::string_view> names;
    for (const Launch& launch : readers[side]->launches()) names.insert(name_of(*readers[side], launch.id));
    return names;
  };
  const int64_t longer = std::max(std::ssize(passes.steps[kA]), std::ssize(passes.steps[kB]));
  return 3 * std::ranges::count_if(passes.pairs, is_shared) >= 2 * longer || names_in(kA) == names_in(kB);
}

// Addresses differ from run to run.
bool are_same_arguments(const std::string& a, const std::string& b) {
  if (a.size() != b.size()) return false;
  for (size_t offset = 0; offset < a.size(); offset += 8) {
    Both<uint64_t> words{};
    std::memcpy(&words[kA], &a[offset], std::min<size_t>(8, a.size() - offset));
    std::memcpy(&words[kB], &b[offset], std::min<size_t>(8, a.size() - offset));
    if (words[kA] != words[kB] && !std::ranges::all_of(words, looks_like_address)) return false;
  }
  return true;
}

// So does the padding of large structs.
bool may_be_same_arguments(const std::string& a, const std::string& b) {
  constexpr size_t kMostUnpadded = 256;
  return a.size() > kMostUnpadded ? a.size() == b.size() : are_same_arguments(a, b);
}

class ValueComparer {
 public:
  ValueComparer(const Readers& readers, const Alignment& alignment, double tolerance, const Progress& progress)
      : readers_(readers),
        alignment_(alignment),
        progress_(progress),
        tally_(readers, tolerance),
        diff_(tally_.diff()),
        flow_(*readers[kA]),
        held_{HeldValues(*readers[kA]), HeldValues(*readers[kB])} {
    diff_.by_match.resize(alignment.matches.size());
  }

  void compare_by_name() {
    const auto own = comparable_tensors(*readers_[kA]);
    const auto others = comparable_tensors(*readers_[kB]);
    std::vector<TensorChange> found;
    int64_t done = 0;
    const Progress inner = counting(done, std::ssize(own));
    for (const auto& [name, tensor] : own) {
      progress_(kComparingStage, done++, std::ssize(own));
      const auto other = others.find(name);
      const std::optional<Snapshot> a = readers_[kA]->tensor_snapshot(tensor->id);
      const auto b = other == others.end() ? std::nullopt : readers_[kB]->tensor_snapshot(other->second->id);
      if (tensor->kind == "output" && !(a && b)) ++diff_.missing;
      if (!a || !b) continue;
      const ValueError error =
          tensor->kind == "output" && tensor->shape != other->second->shape
              ? ValueError{Evidence::Shape, INFINITY}
              : compare_planned(readers_, {tensor->id, other->second->id}, {a->value, b->value}, inner);
      found.push_back({error, tensor->name, tensor->kind, {place_of(kA, *a), place_of(kB, *b)}});
    }
    for (const auto& [name, tensor] : others) {
      if (tensor->kind == "output" && !own.contains(name)) ++diff_.missing;
    }
    const auto is_computed = [](const TensorChange& one) { return one.kind != "input" && one.kind != "weight"; };
    std::ranges::stable_sort(found, {},
                             [&](const TensorChange& one) { return std::pair(one.places[kA].pass, is_computed(one)); });
    for (const TensorChange& one : found) {
      flow_.go_to(one.places[kA].pass);
      if (is_computed(one)) {
        add(one);
        continue;
      }
      flow_.set_input(one.places[kA].slot, one);
      if (one.differs()) diff_.given.push_back(one);
    }
  }

  void compare_by_pass(const PassPairs& passes) {
    constexpr int64_t kPairsPerReport = 1024;
    Both<SnapshotHashes> hashes{SnapshotHashes(*readers_[kA]), SnapshotHashes(*readers_[kB])};
    int64_t done = 0;
    const Progress inner = counting(done, std::ssize(passes.pairs));
    for (const Both<size_t>& pair : passes.pairs) {
      if (done++ % kPairsPerReport == 0) inner(kComparingStage, 0, 0);
      const Both<PassPairs::Step> steps{passes.steps[kA][pair[kA]], passes.steps[kB][pair[kB]]};
      compare_pass(steps, {hashes[kA].of(steps[kA].pass), hashes[kB].of(steps[kB].pass)}, inner);
    }
  }

  void compare_by_content(const PassPairs& passes) {
    const Both<std::vector<Result>> results{list_results(*readers_[kA], passes.steps[kA], progress_),
                                            list_results(*readers_[kB], passes.steps[kB], progress_)};
    const std::vector<ResultPair> pairs = pair_results(readers_, results, passes, progress_);
    int64_t done = 0;
    const Progress inner = counting(done, std::ssize(pairs));
    Both<Id> last_passes{};
    for (const ResultPair& pair : pairs) {
      progress_(kComparingStage, done++, std::ssize(pairs));
      const Result& a = results[kA][pair.results[kA]];
      const Result& b = results[kB][pair.results[kB]];
      last_passes = {a.place.pass, std::max(last_passes[kB], b.place.pass)};
      flow_.go_to(a.place.pass);
      TensorChange change = compare_slot({a.place, b.place}, {a.value, b.value}, inner);
      change.paired_by = pair.basis;
      add(change);
    }
    const size_t fewer = results[kB].size() <= results[kA].size() ? kB : kA;
    diff_.unpaired = std::ssize(results[fewer]) - std::ssize(pairs);
    // No later pair vouches for these.
    diff_.missing = std::ranges::count_if(results[fewer],
                                          [&](const Result& result) { return result.place.pass > last_passes[fewer]; });
  }

  ValueDiff take() { return tally_.finish(); }

 private:
  // For the work on one tensor: it can be cancelled, and shows how many are done.
  Progress counting(const int64_t& done, int64_t total) const {
    return [this, &done, total](std::string_view, int64_t, int64_t) { progress_(kComparingStage, done, total); };
  }

  ValuePlace place_of(size_t side, const Snapshot& snapshot) const {
    return {readers_[side]->pass(snapshot.pass).launch, snapshot.pass, snapshot.slot, snapshot.moment};
  }

  std::optional<Binding> binding_at(size_t side, Id launch, int64_t slot) const {
    return readers_[side]->binding(readers_[side]->launch(launch), slot);
  }

  bool is_result(size_t side, Id launch, const SnapshotHash& snapshot) const {
    const std::optional<Binding> binding = binding_at(side, launch, snapshot.slot);
    return snapshot.moment == Moment::After && (!binding || binding->written);
  }

  TensorChange compare_slot(const Both<ValuePlace>& places, const Both<Id>& ids, const Progress& progress) {
    const Both<HeldValue> values{held_[kA].at(places[kA], ids[kA]), held_[kB].at(places[kB], ids[kB])};
    const std::optional<Binding> binding = binding_at(kA, places[kA].launch, places[kA].slot);
    const std::string own_name = !binding || binding->name.empty() ? "" : " (" + binding->name + ")";
    const Both<std::string> kernels{name_of(*readers_[kA], places[kA].launch),
                                    name_of(*readers_[kB], places[kB].launch)};
    const std::string owner = kernels[kA] == kernels[kB] ? kernels[kA] : kernels[kA] + " → " + kernels[kB];
    return {compare_values(readers_, values, progress),
            binding && binding->tensor != 0 ? readers_[kA]->tensor(binding->tensor).name
                                            : fmt::format("slot {}{} of {}", places[kA].slot, own_name, owner),
            "output", places};
  }

  TensorChange compare_snapshots(const Both<PassPairs::Step>& steps, const Both<SnapshotHash>& snapshots,
                                 const Progress& progress) {
    TensorChange same;
    for (const size_t side : {kA, kB})
      same.places[side] = {steps[side].launch, steps[side].pass, snapshots[side].slot, snapshots[side].moment};
    if (same_hash(snapshots[kA].hash, snapshots[kB].hash)) return same;
    return compare_slot(same.places, {snapshots[kA].value, snapshots[kB].value}, progress);
  }

  void compare_pass(const Both<PassPairs::Step>& steps, const Both<std::vector<SnapshotHash>>& snapshots,
                    const Progress& progress) {
    std::vector<Both<SnapshotHash>> inputs;
    std::vector<TensorChange> outputs;
    for (const size_t side : {kA, kB}) {
      diff_.missing += std::ranges::count_if(
          snapshots[side], [&](const SnapshotHash& one) { return is_result(side, steps[side].launch, one); });
    }
    const auto place = [](const SnapshotHash& one) { return std::pair(one.slot, one.moment); };
    for (const SnapshotHash& a : snapshots[kA]) {
      const auto b = std::ranges::lower_bound(snapshots[kB], place(a), {}, place);
      if (b == snapshots[kB].end() || place(*b) != place(a)) continue;
      const int sides = (is_result(kA, steps[kA].launch, a) ? 1 : 0) + (is_result(kB, steps[kB].launch, *b) ? 1 : 0);
      diff_.missing -= sides;
      if (sides > 0) {
        outputs.push_back(compare_snapshots(steps, {a, *b}, progress));
      } else if (a.moment == Moment::Before) {
        inputs.push_back({a, *b});
      }
    }
    if (inputs.empty() && outputs.empty()) return;
    flow_.go_to(steps[kA].pass);
    const bool is_first_to_differ = diff_.differing == 0 && std::ranges::any_of(outputs, &ValueError::differs);
    for (const Both<SnapshotHash>& input : inputs) compare_input(steps, input, is_first_to_differ, progress);
    for (const TensorChange& output : outputs) add(output);
  }

  // What the first pass to differ was given came from no pass that was compared.
  void compare_input(const Both<PassPairs::Step>& steps, const Both<SnapshotHash>& input, bool is_listed,
                     const Progress& progress) {
    const int64_t slot = input[kA].slot;
    const std::optional<Binding> binding = binding_at(kA, steps[kA].launch, slot);
    if (binding && binding->role == "output") return;
    const bool is_explained = !same_hash(input[kA].hash, input[kB].hash) && flow_.held_at(slot).differs;
    if (is_explained && !is_listed) return;
    TensorChange change = compare_snapshots(steps, input, progress);
    change.kind = "input";
    flow_.set_input(slot, change);
    if (is_listed && change.differs()) diff_.given.push_back(std::move(change));
  }

  bool is_same_launch(const Both<ValuePlace>& places) const {
    const Reader& a = *readers_[kA];
    const Reader& b = *readers_[kB];
    const Both<Launch> launches{a.launch(places[kA].launch), b.launch(places[kB].launch)};
    const auto is_same_code = [](const Code& one, const Code& other) { return one.content == other.content; };
    return a.info("device") == b.info("device") && a.info("precision") == b.info("precision") &&
           a.kernel(launches[kA].kernel).name == b.kernel(launches[kB].kernel).name &&
           a.kernel(launches[kA].kernel).constants == b.kernel(launches[kB].kernel).constants &&
           launches[kA].grid == launches[kB].grid &&
           may_be_same_arguments(a.arguments(a.pass(places[kA].pass)).bytes,
                                 b.arguments(b.pass(places[kB].pass)).bytes) &&
           std::ranges::equal(a.code(launches[kA].kernel), b.code(launches[kB].kernel), is_same_code);
  }

  // The flow is at its pass.
  void add(TensorChange change) {
    const Drift given = change.differs() ? flow_.given() : Drift();
    change.inherited = given.error;
    flow_.set_output(change.places[kA].slot, change);
    const bool is_unexplained = change.differs() && !given.differs && (given.is_whole || diff_.differing == 0);
    if (is_unexplained && !diff_.nondeterministic && change.paired_by == PairedBy::Name &&
        is_same_launch(change.places)) {
      diff_.nondeterministic = change;
      diff_.are_its_inputs_compared = given.is_whole;
      const auto bytes_of = [&](size_t side) {
        return readers_[side]->arguments(readers_[side]->pass(change.places[side].pass)).bytes;
      };
      diff_.are_its_arguments_same = are_same_arguments(bytes_of(kA), bytes_of(kB));
    }
    if (const size_t match = alignment_.match_of(kA, change.places[kA].launch); match != Alignment::kNone) {
      std::optional<ValueError>& worst = diff_.by_match[match];
      if (!worst || (change.differs() && change.error >= worst->error)) worst = static_cast<const ValueError&>(change);
    }
    tally_.add(change);
  }

  Readers readers_;
  const Alignment& alignment_;
  const Progress& progress_;
  ValueTally tally_;
  ValueDiff& diff_;
  ErrorFlow flow_;
  Both<HeldValues> held_;
};

}  // namespace

ValueDiff diff_values(const Readers& readers, const Alignment& alignment, const PassPairs& passes,
                      std::optional<double> tolerance, const Progress& progress) {
  const bool has_values = readers[kA]->has_snapshots() && readers[kB]->has_snapshots();
  const bool by_content = has_values && !alignment.by_node && (alignment.by_scope || !shares_kernels(readers, passes));
  if (!tolerance && by_content) tolerance = std::max(coarsest_rounding(*readers[kA]), coarsest_rounding(*readers[kB]));
  if (!tolerance) tolerance = alignment.by_node ? kRoundingError : rounding_between(readers);
  ValueComparer comparer(readers, alignment, *tolerance, progress);
  if (by_content) {
    comparer.compare_by_content(passes);
  } else if (has_values) {
    alignment.by_node ? comparer.compare_by_name() : comparer.compare_by_pass(passes);
  }
  return comparer.take();
}

}  // namespace wg::capture
