#include "capture/sources/model/examine.h"

#include <cmath>
#include <utility>

#include "capture/sources/model/fault_words.h"
#include "engine/check/denormals.h"
#include "engine/check/drift.h"
#include "engine/check/ranges.h"
#include "engine/check/stepper.h"
#include "engine/gpu/memory_order.h"
#include "engine/reference/reference.h"
#include "engine/tensor/relative_error.h"

namespace wg::capture {
namespace {

// What the reference may spend on groups that were handed NaNs, to see whether they make more: a few seconds. The rest
// are left to the run of each node alone.
constexpr int64_t kSpreadFlops = 20'000'000'000;

double magnitude_of(const TensorStats& stats) { return std::max(std::abs(stats.min), std::abs(stats.max)); }

class Examiner {
 public:
  Examiner(Writer& writer, Runner& runner, const Seen& seen, const Model* model, int64_t budget_bytes,
           ModelFindings& findings)
      : writer_(writer),
        runner_(runner),
        program_(runner.program()),
        plan_(program_.plan),
        seen_(seen),
        findings_(findings),
        stepper_(runner, seen.probes, seen.stats),
        intended_(intended_infinities(plan_.definition, program_.given)),
        budget_bytes_(budget_bytes),
        is_non_finite_(plan_.graph.size()) {
    if (model == nullptr) return;
    std::set<std::string> names;
    for (const wg::Group& group : plan_.groups) names.insert(plan_.stored.at(group.output).name);
    reference_.emplace(model->graph, model->inputs, names);
  }

  void run(const Progress& progress) {
    find_arrivals();
    const int64_t count = std::ssize(plan_.groups);
    for (int group = 0; group < count; ++group) {
      const Doubts doubts =
          doubts_about(plan_, intended_, plan_.groups[group], [&](ValueId id) { return stepper_.stats_of(id); });
      findings_.needs_each_node |= doubts.hides_values;
      const TensorStats& stats = stepper_.output_stats(group);
      const bool has_non_finite = stats.nan_count + stats.inf_count > 0;
      const bool may_flush = doubts.has_tiny_values || is_given_denormals(plan_.groups[group]);
      if (!reference_ && !has_non_finite && doubts.indexers.empty() && !may_flush) continue;
      progress(reference_ ? "Checking against the reference" : "Tracing faults", group, count);
      if (reference_) {
        check(group, *reference_);
      } else {
        stepper_.run_through(group);
        if (has_non_finite) trace(group, stepper_.read_output(group));
      }
      if (may_flush) check_denormals(group);
      if (!doubts.indexers.empty()) check_indices(group, doubts.indexers);
    }
    warn_of_limits();
    note_what_escapes();
  }

 private:
  FaultWords words(int group) const {
    double magnitude = 0;
    for (const ValueId id : plan_.groups[group].inputs) {
      const TensorStats* stats = stepper_.stats_of(id);
      if (stats != nullptr && !intended_[id].negative) magnitude = std::fmax(magnitude, magnitude_of(*stats));
    }
    return {program_, findings_.passes, stepper_.steps_of(group).end - 1, magnitude};
  }
  void add(int group, Fault fault) { findings_.list.push_back({group, std::move(fault)}); }

  // A stray denormal among the weights of a sum or a table changes no result, and those are most of a model's bytes.
  bool is_given_denormals(const wg::Group& group) const {
    const bool reads_large_weights = group.kind == "matmul" || group.kind == "conv" || group.kind == "gather";
    return std::ranges::any_of(group.inputs, [&](ValueId id) {
      const auto given = program_.given.find(id);
      return given != program_.given.end() && (plan_.graph[id].is<Input>() || !reads_large_weights) &&
             holds_denormals(given->second);
    });
  }

  void check_denormals(int group) {
    const Tensor output = stepper_.read_output(group);
    const Flushed flushed =
        find_flushed(plan_.definition, stepper_.read_inputs(group), plan_.groups[group].output, output);
    if (!flushed.elements.empty()) add(group, words(group).flushed(flushed, output));
  }

  // A node is named once, for its first step that fails: the later ones only follow from that.
  void check_indices(int group, const std::vector<ValueId>& indexers) {
    const Graph& graph = plan_.definition;
    const TensorMap inputs = stepper_.read_inputs(group);
    for (const ValueId id : indexers) {
      if (graph[id].nodes.empty() || badly_indexed_.contains(graph[id].nodes.back())) continue;
      // A view that the group is given was stored as it is.
      ValueId indices = graph[id].inputs[1];
      for (const ValueId distinct = distinct_indices(graph, graph[id]);
           indices != distinct && !inputs.contains(indices);)
        indices = graph[indices].inputs[0];
      const std::optional<BadIndices> bad =
          find_bad_indices(evaluate(graph, inputs, {indices})[0], indexed_length(graph, graph[id]));
      if (!bad) continue;
      badly_indexed_.insert(graph[id].nodes.back());
      add(group, words(group).out_of_range(id, indices, *bad));
    }
  }

  void find_arrivals() {
    for (const Probe& probe : seen_.probes) {
      const ProgramTensor& tensor = program_.tensors[probe.tensor];
      if (tensor.kind > TensorKind::Weight) continue;
      const TensorStats& stats = *stepper_.stats_of(tensor.value);
      if (stats.nan_count + stats.inf_count == 0) continue;
      const Tensor given = runner_.read(tensor);
      const Flags wrong = non_finite(given, intended_[tensor.value]);
      is_non_finite_[tensor.value] = !wrong.empty();
      for (const bool nans : {true, false}) {
        const Flags those =
            flag_where(std::ssize(wrong), [&](int64_t i) { return wrong[i] && std::isnan(given.real(i)) == nans; });
        const int group = program_.passes[probe.step].group;
        if (!those.empty()) add(group, words(group).arrival(probe.step, probe.tensor, nans, those));
      }
    }
  }

  void trace(int index, const Tensor& output) {
    const wg::Group& group = plan_.groups[index];
    const Flags wrong = non_finite(output, intended_[group.output]);
    is_non_finite_[group.output] = !wrong.empty();
    if (wrong.empty()) return;
    const bool is_handed_some = std::ranges::any_of(group.inputs, [&](ValueId id) { return is_non_finite_[id]; });
    const TensorStats stats = compute_stats(output);
    const bool is_traced =
        !is_handed_some || stats.inf_count > 0 || reference_ || (spread_flops_ += group.flops) <= kSpreadFlops;
    findings_.needs_each_node |= !is_traced;
    bool makes_some = false;
    for (const Origin& origin : is_traced ? find_origins(plan_, intended_, group, stepper_.read_inputs(index), output)
                                          : std::vector<Origin>()) {
      makes_some = true;
      const bool is_nodes_own = origin.how != Origin::How::Kernel;
      findings_.list.push_back({index, words(index).origin(origin), is_nodes_own});
      findings_.needs_each_node |= is_nodes_own;
    }
    if (makes_some) return;
    Fault fault = words(index).spread(wrong);
    if (!is_handed_some) {
      // An infinity that was intended where it came from, and is not here.
      fault.kind = stats.nan_count > 0 ? "nan" : "inf";
      fault.severity = Severity::Fault;
      fault.detail = "It comes from a masking value, outside any softmax.";
    }
    add(index, std::move(fault));
  }

  void check(int group, ModelReference& reference) {
    const ProgramTensor& tensor = stepper_.output_tensor(group);
    const TensorMap inputs = stepper_.read_inputs(group);
    const Trial trial = run_poisoned(runner_, stepper_.steps_of(group).first, stepper_.steps_of(group).end);
    const Expected expected = expect(plan_.definition, inputs, tensor.value, tensor.stored.dtype,
                                     takes_tf32(program_.passes[stepper_.steps_of(group).first].source));
    const size_t faults_before = findings_.list.size();
    if (!trial.unwritten.empty()) add(group, words(group).unwritten(trial));
    for (const Trial::Overrun& overrun : trial.overruns) add(group, words(group).overrun(overrun));
    if (!trial.unstable.empty()) add(group, words(group).unstable(trial));

    const Tensor output =
        trial.unwritten.empty() && trial.unstable.empty() ? trial.second : repaired(tensor, trial, expected.value);
    if (const Flags wrong = expected.mismatches(output); !wrong.empty())
      add(group, words(group).mismatch(expected, output, wrong));
    trace(group, output);

    const Fault place = words(group).unstable();
    Comparison comparison{place.pass, place.slot, compare_tensors(output, expected.value).of_finite()};
    const bool is_first_fault = faults_before == 0 && !findings_.list.empty();
    comparison.local_reference = keep(expected.value, tensor, is_first_fault);
    if (const std::optional<Tensor> exact = reference.take(tensor.stored.name);
        exact && exact->count() == output.count()) {
      comparison.accumulated_error = compare_tensors(output, *exact).of_finite();
      comparison.accumulated_reference = keep(*exact, tensor, is_first_fault);
    }
    writer_.add_comparison(comparison);
  }

  // Puts the reference's values in the place of poison, so that later groups are not blamed for it.
  Tensor repaired(const ProgramTensor& tensor, const Trial& trial, const Tensor& expected) {
    const ByteSpan found = trial.second.bytes.span;
    const Tensor right = convert(expected, tensor.stored.dtype);
    std::vector<std::byte> bytes(found.begin(), found.end());
    const int64_t width = size_in_bytes(right.dtype, 1);
    for (int64_t i = 0; i < std::ssize(bytes); ++i) {
      if (is_set(trial.unwritten, i / width) || is_set(trial.unstable, i / width)) bytes[i] = right.bytes.span[i];
    }
    Tensor whole = tensor_from_bytes(right.dtype, trial.second.shape, std::move(bytes));
    runner_.write_range(tensor.range, in_memory_order(whole, tensor.stored.moved).bytes.span);
    return whole;
  }

  Id keep(const Tensor& reference, const ProgramTensor& tensor, bool regardless) {
    const DType dtype = is_float(reference.dtype) && tensor.stored.dtype != DType::F64 ? DType::F32 : reference.dtype;
    const int64_t size = size_in_bytes(dtype, reference.count());
    if (size > budget_bytes_ && !regardless) return 0;
    budget_bytes_ -= size;
    return writer_.add_value(Tensor{dtype, tensor.stored.shape, convert(reference, dtype).bytes});
  }

  void warn_of_limits() {
    const double limit = largest_of(DType::F16);
    std::vector<int> wide;
    for (int group = 0; group < std::ssize(plan_.groups); ++group) {
      const Stored& stored = stepper_.output_tensor(group).stored;
      const TensorStats& stats = stepper_.output_stats(group);
      const double magnitude = stored.is_mask ? stats.max : magnitude_of(stats);
      if (!is_float(stored.dtype) || !(magnitude > limit / 2) || stats.inf_count > 0) continue;
      if (stored.dtype == DType::F16) {
        add(group, words(group).near_limit(magnitude));
      } else if (!stored.is_mask) {
        wide.push_back(group);
      }
    }
    const bool has_fp16 = std::ranges::any_of(program_.tensors, [](const ProgramTensor& tensor) {
      return tensor.kind > TensorKind::Weight && tensor.stored.dtype == DType::F16;
    });
    if (!wide.empty() && !has_fp16)
      add(wide[0], words(wide[0]).past_limit(magnitude_of(stepper_.output_stats(wide[0])), std::ssize(wide)));
  }

  void note_what_escapes() {
    // Whether a value's NaN or Inf gets to an output, through nothing but tensors that hold one.
    std::vector<bool> escapes(plan_.graph.size());
    for (const ValueId id : plan_.graph.outputs) escapes[id] = is_non_finite_[id];
    for (auto group = plan_.groups.rbegin(); group != plan_.groups.rend(); ++group) {
      for (const ValueId id : group->inputs)
        escapes[id] = escapes[id] || (is_non_finite_[id] && escapes[group->output]);
    }
    for (GroupFault& finding : findings_.list) {
      Fault& fault = finding.fault;
      if ((fault.kind != "nan" && fault.kind != "inf") || fault.moment != Moment::After) continue;
      fault.detail += escapes[plan_.groups[finding.group].output]
                          ? " NaN or Inf spreads from its group to the model's output."
                          : " It turns finite again before any output, which hides it.";
    }
  }

  Writer& writer_;
  Runner& runner_;
  const Program& program_;
  const Plan& plan_;
  const Seen& seen_;
  ModelFindings& findings_;
  Stepper stepper_;
  std::vector<Infinities> intended_;
  int64_t budget_bytes_;
  std::vector<bool> is_non_finite_;  // by value: it holds a NaN or an unintended Inf
  std::set<NodeId> badly_indexed_;
  std::optional<ModelReference> reference_;
  int64_t spread_flops_ = 0;
};

}  // namespace

void examine(Writer& writer, Runner& runner, const Seen& seen, const Model* model, int64_t budget_bytes,
             ModelFindings& findings, const Progress& progress) {
  Examiner(writer, runner, seen, model, budget_bytes, findings).run(progress);
}

}  // namespace wg::capture
