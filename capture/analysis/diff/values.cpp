#include "capture/analysis/diff/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "capture/analysis/diff/rounding.h"
#include "capture/analysis/time/timing.h"
#include "capture/analysis/values/slices.h"
#include "capture/analysis/values/values.h"
#include "capture/store/fact_reader.h"
#include "capture/store/snapshot_hashes.h"
#include "engine/tensor/relative_error.h"

namespace wg::capture {
namespace {

constexpr std::string_view kStage = "Comparing values";

// A source that takes no hashes leaves them 0.
bool same_hash(uint64_t a, uint64_t b) { return a == b && a != 0; }

bool same_bytes(const Value& a, const Value& b) {
  return a.dtype == b.dtype && a.size() == b.size() && (same_hash(a.stats.hash, b.stats.hash) || a.size() == 0);
}

// The L2 distance is at least the move of either extreme, and √n times that of the mean; the norm is at most √n times
// the largest magnitude.
double least_error(const Both<Value>& values) {
  // A device sums in fp32.
  constexpr double kMeanPrecision = 1e-5;
  const TensorStats& a = values[kA].stats;
  const TensorStats& b = values[kB].stats;
  if (a.nan_count != b.nan_count || a.inf_count != b.inf_count) return INFINITY;
  const double root = std::sqrt(static_cast<double>(element_count(values[kA].shape) - a.nan_count - a.inf_count));
  const double largest = std::max(std::abs(a.min), std::abs(a.max));
  const double distance = std::max({std::abs(a.min - b.min), std::abs(a.max - b.max),
                                    root * (std::abs(a.mean - b.mean) - kMeanPrecision * largest)});
  const double bound = largest > 0 ? distance / (root * largest) : distance;
  return std::isnan(bound) ? 0 : bound;
}

Tensor read_elements(const Reader& reader, Value value, int64_t start, int64_t count) {
  if (value.decoder) {
    value.shape = {element_count(value.shape)};
    return read_region(reader, value, default_slice(value.shape), {.column = start, .columns = count});
  }
  std::vector<std::byte> bytes(static_cast<size_t>(size_in_bytes(value.dtype, count)));
  reader.read_bytes(value, size_in_bytes(value.dtype, start), bytes);
  return tensor_from_bytes(value.dtype, {count}, std::move(bytes));
}

// Flat indices, as [first, end). In order of their starts.
using Stretches = std::vector<std::pair<int64_t, int64_t>>;

ValueError measure(const Readers& readers, const Both<Value>& values, const Stretches& stretches,
                   const Progress& progress) {
  const int64_t count = element_count(values[kA].shape);
  ValueError result{.evidence = Evidence::Bytes};
  RelativeError error;
  double largest = 0;
  auto stretch = stretches.begin();
  for (int64_t start = 0; stretch != stretches.end() && std::max(start, stretch->first) < count;
       start += Reader::kChunkSize) {
    start = std::max(start, stretch->first / Reader::kChunkSize * Reader::kChunkSize);
    progress(kStage, start, count);
    const int64_t length = std::min(Reader::kChunkSize, count - start);
    const Tensor piece_a = read_elements(*readers[kA], values[kA], start, length);
    const Tensor piece_b = read_elements(*readers[kB], values[kB], start, length);
    for (int64_t i = 0; i < length; ++i) {
      while (stretch != stretches.end() && stretch->second <= start + i) ++stretch;
      if (stretch == stretches.end() || start + i < stretch->first) continue;
      const double gap = error.add(piece_b, piece_a, i);
      if (gap <= largest) continue;
      largest = gap;
      result.flat_index = start + i;
      result.elements = {piece_a.real(i), piece_b.real(i)};
    }
  }
  result.error = error.of_all();
  if (result.flat_index) result.index = unravel(*result.flat_index, values[kA].shape);
  return result;
}

ValueError compare(const Readers& readers, const Both<Value>& values, const Progress& progress) {
  if (element_count(values[kA].shape) != element_count(values[kB].shape)) return {Evidence::Shape, INFINITY};
  if (!values[kA].decoder && !values[kB].decoder && same_bytes(values[kA], values[kB])) return {};
  if (values[kA].has_bytes && values[kB].has_bytes) return measure(readers, values, {{0, INT64_MAX}}, progress);
  return {Evidence::Statistics, least_error(values)};
}

// What the pass changed, or in a steady loop, which changes nothing, the bytes to which its code bounds its stores.
std::vector<ByteRange> written_ranges(const Reader& reader, const TensorChange::Place& place) {
  std::vector<ByteRange> ranges = reader.changes(place.pass, place.slot);
  if (!ranges.empty()) return ranges;
  const std::optional<CodeUse> use = FactReader(reader).code_use(place.pass, place.slot);
  if (use && use->writes == Access::Yes && use->written_begin >= 0 && use->written_end > use->written_begin)
    ranges.push_back({use->written_begin, use->written_end - use->written_begin});
  return ranges;
}

// What neither pass wrote is stale data, which may differ for no reason.
ValueError compare_written(const Readers& readers, const Both<Value>& values, const Both<TensorChange::Place>& places,
                           const Progress& progress) {
  Stretches stretches;
  for (const size_t side : {kA, kB}) {
    const Reader& reader = *readers[side];
    const TensorChange::Place& place = places[side];
    const bool knows_changes =
        place.moment == Moment::After && reader.snapshot(place.pass, place.slot, Moment::Before) && !has_steps(reader);
    if (!knows_changes) return compare(readers, values, progress);
    const int64_t width = size_in_bytes(values[side].dtype, 1);
    for (const ByteRange& range : written_ranges(reader, place))
      stretches.emplace_back(range.offset / width, divide_up(range.offset + range.size, width));
  }
  if (stretches.empty()) return {};
  std::ranges::sort(stretches);
  const bool measurable = values[kA].has_bytes && values[kB].has_bytes &&
                          element_count(values[kA].shape) == element_count(values[kB].shape);
  return measurable ? measure(readers, values, stretches, progress) : compare(readers, values, progress);
}

std::optional<Value> kept_value(const Reader& reader, Id tensor) {
  const std::optional<Snapshot> snapshot = reader.tensor_snapshot(tensor);
  return snapshot ? std::optional(snapshot->value) : std::nullopt;
}

bool same_parameter(const Readers& readers, const Quantisation::Parameter& a, const Quantisation::Parameter& b) {
  if (a.tensor == 0 || b.tensor == 0) return a.tensor == b.tensor && a.number == b.number;
  const std::optional<Value> first = kept_value(*readers[kA], a.tensor);
  const std::optional<Value> second = kept_value(*readers[kB], b.tensor);
  return first && second && same_bytes(*first, *second);
}

bool can_decode(const Reader& reader, const Value& codes, const Quantisation& quantisation) {
  const auto is_kept = [&](Id tensor) { return tensor == 0 || kept_value(reader, tensor).value_or(Value{}).has_bytes; };
  return codes.has_bytes && is_kept(quantisation.scales.tensor) && is_kept(quantisation.zero_points.tensor);
}

// Codes are compared by the numbers that they stand for.
ValueError compare_tensors(const Readers& readers, const Both<Id>& tensors, Both<Value> values,
                           const Progress& progress) {
  const Both<const Quantisation*> packing{readers[kA]->quantisation(tensors[kA]),
                                          readers[kB]->quantisation(tensors[kB])};
  if (packing[kA] != nullptr && packing[kB] != nullptr) {
    if (same_bytes(values[kA], values[kB]) && same_parameter(readers, packing[kA]->scales, packing[kB]->scales) &&
        same_parameter(readers, packing[kA]->zero_points, packing[kB]->zero_points))
      return {};
  } else if (values[kA].dtype == values[kB].dtype) {
    // Both are codes or neither is, whether or not both captures know.
    return compare(readers, values, progress);
  }
  for (const size_t side : {kA, kB}) {
    if (packing[side] == nullptr) continue;
    if (!can_decode(*readers[side], values[side], *packing[side])) return {Evidence::Statistics};
    values[side] = decoded(*readers[side], values[side], *packing[side], progress);
  }
  return compare(readers, values, progress);
}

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

std::optional<Binding> binding_at(const Reader& reader, Id launch, int64_t slot) {
  return reader.binding(reader.launch(launch), slot);
}

class ValueComparer {
 public:
  ValueComparer(const Readers& readers, const Alignment& alignment, double tolerance, const Progress& progress)
      : readers_(readers), alignment_(alignment), progress_(progress), diff_{.tolerance = tolerance} {
    diff_.by_match.resize(alignment.matches.size());
  }

  void compare_by_name() {
    const auto own = comparable_tensors(*readers_[kA]);
    const auto others = comparable_tensors(*readers_[kB]);
    std::vector<TensorChange> found;
    int64_t done = 0;
    for (const auto& [name, tensor] : own) {
      progress_(kStage, done++, std::ssize(own));
      const auto other = others.find(name);
      const std::optional<Snapshot> a = readers_[kA]->tensor_snapshot(tensor->id);
      const auto b = other == others.end() ? std::nullopt : readers_[kB]->tensor_snapshot(other->second->id);
      if (tensor->kind == "output" && !(a && b)) ++diff_.missing;
      if (!a || !b) continue;
      if (tensor->kind == "output" && tensor->shape != other->second->shape) {
        found.push_back(
            {{Evidence::Shape, INFINITY}, tensor->name, tensor->kind, {place_of(kA, *a), place_of(kB, *b)}});
        continue;
      }
      const Progress inner = [&](std::string_view, int64_t, int64_t) { progress_(kStage, done, std::ssize(own)); };
      found.push_back({compare_tensors(readers_, {tensor->id, other->second->id}, {a->value, b->value}, inner),
                       tensor->name,
                       tensor->kind,
                       {place_of(kA, *a), place_of(kB, *b)}});
    }
    for (const auto& [name, tensor] : others) {
      if (tensor->kind == "output" && !own.contains(name)) ++diff_.missing;
    }
    std::ranges::stable_sort(found, {}, [](const TensorChange& one) { return one.places[kA].pass; });
    for (const TensorChange& one : found) {
      if (one.kind != "input" && one.kind != "weight") {
        add(one);
      } else if (one.differs()) {
        diff_.given.push_back(one);
      }
    }
  }

  void compare_by_pass(const PassPairs& passes) {
    constexpr int64_t kPairsPerReport = 1024;
    Both<SnapshotHashes> hashes{SnapshotHashes(*readers_[kA]), SnapshotHashes(*readers_[kB])};
    int64_t done = 0;
    const Progress inner = [&](std::string_view, int64_t, int64_t) {
      progress_(kStage, done, std::ssize(passes.pairs));
    };
    for (const Both<size_t>& pair : passes.pairs) {
      if (done++ % kPairsPerReport == 0) inner(kStage, 0, 0);
      const Both<PassPairs::Step> steps{passes.steps[kA][pair[kA]], passes.steps[kB][pair[kB]]};
      compare_pass(steps, {hashes[kA].of(steps[kA].pass), hashes[kB].of(steps[kB].pass)}, inner);
    }
  }

  ValueDiff take() { return std::move(diff_); }

 private:
  TensorChange::Place place_of(size_t side, const Snapshot& snapshot) const {
    return {readers_[side]->pass(snapshot.pass).launch, snapshot.pass, snapshot.slot, snapshot.moment};
  }

  bool is_result(size_t side, Id launch, const SnapshotHash& snapshot) const {
    const std::optional<Binding> binding = binding_at(*readers_[side], launch, snapshot.slot);
    return snapshot.moment == Moment::After && (!binding || binding->written);
  }

  TensorChange compare_slot(const Both<PassPairs::Step>& steps, const Both<SnapshotHash>& snapshots,
                            const Progress& progress) const {
    TensorChange change;
    for (const size_t side : {kA, kB})
      change.places[side] = {steps[side].launch, steps[side].pass, snapshots[side].slot, snapshots[side].moment};
    if (same_hash(snapshots[kA].hash, snapshots[kB].hash)) return change;
    const Both<Value> values{readers_[kA]->value(snapshots[kA].value), readers_[kB]->value(snapshots[kB].value)};
    const std::optional<Binding> binding = binding_at(*readers_[kA], steps[kA].launch, snapshots[kA].slot);
    const std::string& owner = alignment_.matches[alignment_.match_of(kA, steps[kA].launch)].name;
    const std::string own_name = !binding || binding->name.empty() ? "" : " (" + binding->name + ")";
    return {compare_written(readers_, values, change.places, progress),
            binding && binding->tensor != 0 ? readers_[kA]->tensor(binding->tensor).name
                                            : fmt::format("slot {}{} of {}", snapshots[kA].slot, own_name, owner),
            "output", change.places};
  }

  void compare_pass(const Both<PassPairs::Step>& steps, const Both<std::vector<SnapshotHash>>& snapshots,
                    const Progress& progress) {
    const bool agreed = diff_.differing == 0;
    std::vector<Both<SnapshotHash>> inputs;
    int64_t results = 0;
    for (const size_t side : {kA, kB}) {
      results += std::ranges::count_if(
          snapshots[side], [&](const SnapshotHash& one) { return is_result(side, steps[side].launch, one); });
    }
    const auto place = [](const SnapshotHash& one) { return std::pair(one.slot, one.moment); };
    for (const SnapshotHash& a : snapshots[kA]) {
      const auto b = std::ranges::lower_bound(snapshots[kB], place(a), {}, place);
      if (b == snapshots[kB].end() || place(*b) != place(a)) continue;
      const int sides = (is_result(kA, steps[kA].launch, a) ? 1 : 0) + (is_result(kB, steps[kB].launch, *b) ? 1 : 0);
      results -= sides;
      if (sides > 0) {
        add(compare_slot(steps, {a, *b}, progress));
      } else {
        inputs.push_back({a, *b});
      }
    }
    diff_.missing += results;
    if (agreed && diff_.differing > 0) blame_inputs(steps, inputs, progress);
  }

  // What the first pass to differ was given came from no pass that was compared. An output's old contents are no input.
  void blame_inputs(const Both<PassPairs::Step>& steps, const std::vector<Both<SnapshotHash>>& inputs,
                    const Progress& progress) {
    for (const Both<SnapshotHash>& input : inputs) {
      const std::optional<Binding> binding = binding_at(*readers_[kA], steps[kA].launch, input[kA].slot);
      const bool is_listed = !diff_.given.empty() && diff_.given.back().places[kA].slot == input[kA].slot;
      if (is_listed || (binding && binding->role == "output")) continue;
      TensorChange change = compare_slot(steps, input, progress);
      change.kind = "input";
      if (change.differs()) diff_.given.push_back(std::move(change));
    }
  }

  void add(const TensorChange& change) {
    ++diff_.compared;
    if (const size_t match = alignment_.match_of(kA, change.places[kA].launch); match != Alignment::kNone) {
      std::optional<ValueError>& worst = diff_.by_match[match];
      if (!worst || (change.differs() && change.error >= worst->error)) worst = static_cast<const ValueError&>(change);
    }
    if (!change.differs()) return;
    ++diff_.differing;
    if (change.evidence == Evidence::Statistics) ++diff_.unmeasured;
    if (!diff_.worst || change.error > diff_.worst->error) diff_.worst = change;
    if (!diff_.first && !change.within(diff_.tolerance)) {
      diff_.first = change;
      room_ = diff_.changes.size() + ValueDiff::kMostListed;
    }
    if (diff_.changes.size() < room_) diff_.changes.push_back(change);
  }

  Readers readers_;
  const Alignment& alignment_;
  const Progress& progress_;
  ValueDiff diff_;
  size_t room_ = ValueDiff::kMostListed;
};

}  // namespace

std::string_view name_of(Evidence evidence) {
  constexpr std::array kNames{"hash", "bytes", "statistics", "shape"};
  return kNames.at(static_cast<size_t>(evidence));
}

ValueDiff diff_values(const Readers& readers, const Alignment& alignment, const PassPairs& passes,
                      std::optional<double> tolerance, const Progress& progress) {
  if (!tolerance) tolerance = alignment.by_node ? kRoundingError : rounding_between(readers);
  ValueComparer comparer(readers, alignment, *tolerance, progress);
  if (readers[kA]->has_snapshots() && readers[kB]->has_snapshots())
    alignment.by_node ? comparer.compare_by_name() : comparer.compare_by_pass(passes);
  return comparer.take();
}

}  // namespace wg::capture
