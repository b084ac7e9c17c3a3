#include "capture/analysis/diff/reference_diff.h"

#include <algorithm>
#include <set>

#include "capture/analysis/diff/error_flow.h"
#include "capture/analysis/diff/rounding.h"
#include "capture/analysis/diff/value_tally.h"
#include "capture/analysis/scopes.h"
#include "capture/analysis/values/values.h"
#include "capture/store/snapshot_passes.h"

namespace wg::capture {
namespace {

// A file's name cannot hold all that a tensor's can.
std::string as_file_name(std::string name) {
  std::ranges::replace_if(
      name, [](char letter) { return letter == '/' || letter == ':'; }, '_');
  return name;
}

// Finds what the capture holds under a name.
class NamedValues {
 public:
  NamedValues(const Reader& reader, const Progress& progress) : reader_(reader), progress_(progress) {
    for (const PlannedTensor& tensor : reader.tensors()) tensors_.try_emplace(as_file_name(tensor.name), tensor.id);
    for (const Node& node : reader.nodes()) {
      for (const std::string& output : node.outputs) computed_.insert(as_file_name(output));
    }
    if (tensors_.empty()) name_results();
  }

  std::optional<Snapshot> find(const std::string& name, const Value& array) const {
    if (const PlannedTensor* tensor = reader_.find_tensor(name)) return planned(tensor->id);
    if (const auto tensor = tensors_.find(as_file_name(name)); tensor != tensors_.end()) return planned(tensor->second);
    const auto named = named_.find(as_file_name(name));
    return named == named_.end() ? std::nullopt : last_output(named->second, array);
  }

  bool is_fused(const std::string& name) const {
    return computed_.contains(as_file_name(name)) && !tensors_.contains(as_file_name(name));
  }

 private:
  const std::set<std::string>& names_around(const Pass& pass) {
    const auto [names, is_new] = scope_names_.try_emplace(pass.scope);
    const std::vector<Scope> scopes = is_new ? scopes_around(reader_, pass) : std::vector<Scope>();
    if (std::ranges::any_of(scopes, is_backward)) return names->second;
    for (const Scope& scope : scopes) {
      if (scope.kind != ScopeKind::Operator)
        names->second.insert(as_file_name(scope.kind == ScopeKind::Module ? scope.path : scope.name));
    }
    return names->second;
  }

  void name_results() {
    std::vector<PassPairs::Step> steps;
    for (const Id pass : passes_with_snapshots(reader_)) steps.push_back({pass, reader_.pass(pass).launch});
    results_ = list_results(reader_, std::move(steps), progress_);
    for (size_t i = 0; i < results_.size(); ++i) {
      const Pass pass = reader_.pass(results_[i].place.pass);
      for (const std::string& name : names_around(pass)) named_[name].push_back(i);
      const Binding binding = reader_.binding(pass, results_[i].place.slot).value_or(Binding());
      const std::string buffer = binding.buffer == 0 ? "" : reader_.buffer(binding.buffer).name;
      for (const std::string& name : {binding.name, buffer, reader_.launch(pass.launch).name})
        named_[as_file_name(name)].push_back(i);
    }
  }

  std::optional<Snapshot> planned(Id tensor) const {
    std::optional<Snapshot> snapshot = reader_.tensor_snapshot(tensor);
    const Quantisation* packing = reader_.quantisation(tensor);
    if (snapshot && packing != nullptr) snapshot->value = decoded(reader_, snapshot->value, *packing, progress_);
    return snapshot;
  }

  // The last result of the array's size, or the nearest of those that one pass wrote. With no such result it is the
  // last of all, whose size then differs.
  std::optional<Snapshot> last_output(const std::vector<size_t>& named, const Value& array) const {
    const auto distance = [&](const Result& result) { return distance_between({.stats = array.stats}, result); };
    const Result* best = nullptr;
    for (auto index = named.rbegin(); index != named.rend(); ++index) {
      const Result& result = results_[*index];
      if (best != nullptr && result.place.pass != best->place.pass) break;
      if (result.count != element_count(array.shape) || result.is_float != is_float(array.dtype)) continue;
      if (best == nullptr || distance(result) < distance(*best)) best = &result;
    }
    if (best == nullptr) best = &results_[named.back()];
    return reader_.snapshot(best->place.pass, best->place.slot, Moment::After);
  }

  const Reader& reader_;
  const Progress& progress_;
  std::map<std::string, Id> tensors_;
  std::set<std::string> computed_;
  std::vector<Result> results_;
  std::map<std::string, std::vector<size_t>> named_;  // Places among the results.
  std::map<Id, std::set<std::string>> scope_names_;
};

}  // namespace

ReferenceDiff diff_reference(const Reader& reader, const std::vector<NamedArray>& arrays,
                             std::optional<double> tolerance, const Progress& progress) {
  const Readers readers{&reader, &reader};
  const NamedValues named(reader, progress);
  HeldValues values(reader);
  ReferenceDiff result;
  std::vector<TensorChange> found;
  double rounding = coarsest_rounding(reader);
  for (const NamedArray& array : arrays) {
    progress(kComparingStage, &array - arrays.data(), std::ssize(arrays));
    const Value reference = value_of(array.read());
    const std::optional<Snapshot> own = named.find(array.name, reference);
    if (!own) {
      (named.is_fused(array.name) ? result.fused : result.unknown).push_back(array.name);
      continue;
    }
    rounding = std::max(rounding, rounding_of(reference.dtype));
    const ValuePlace place{reader.pass(own->pass).launch, own->pass, own->slot, own->moment};
    HeldValue held = reader.tensors().empty() ? values.at(place, own->value.id) : HeldValue{own->value};
    held = in_program_order(reader, held);
    // A binding can run on past its tensor.
    const int64_t count = element_count(reference.shape);
    if (held.written && held.value.has_bytes && held.count() > count)
      held = {{.id = held.value.id, .dtype = held.value.dtype, .shape = reference.shape, .has_bytes = true}};
    found.push_back({compare_values(readers, {{{reference}, held}}, no_progress),
                     array.name,
                     own->moment == Moment::After ? "output" : "input",
                     {place, {}}});
  }
  std::ranges::stable_sort(found, {}, [](const TensorChange& one) { return std::pair(one.places[kA].pass, one.kind); });

  ValueTally tally(readers, tolerance.value_or(rounding));
  ErrorFlow flow(reader);
  for (TensorChange& change : found) {
    flow.go_to(change.places[kA].pass);
    if (change.kind == "input") {
      flow.set_input(change.places[kA].slot, change);
      if (change.differs()) tally.diff().given.push_back(change);
      continue;
    }
    change.inherited = flow.given().error;
    flow.set_output(change.places[kA].slot, change);
    tally.add(change);
  }
  tally.diff().missing = std::ssize(result.unknown);
  result.values = tally.finish();
  return result;
}

}  // namespace wg::capture
