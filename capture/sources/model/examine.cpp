#include "capture/sources/model/examine.h"

#include <cmath>
#include <utility>

#include "capture/sources/model/fault_words.h"
#include "engine/check/drift.h"
#include "engine/gpu/memory_order.h"

namespace wg::capture {
namespace {

// What the reference may spend on groups that were handed NaNs, to see whether they make more: a few seconds.
constexpr int64_t kSpreadFlops = 20'000'000'000;

double magnitude_of(const TensorStats& stats) { return std::max(std::abs(stats.min), std::abs(stats.max)); }

// Over the elements that are finite in both, since the others are faults of their own.
double finite_error(const Tensor& actual, const Tensor& expected) {
  if (actual.count() != expected.count()) return NAN;
  double difference = 0;
  double size = 0;
  int64_t compared = 0;
  for (int64_t i = 0, count = actual.count(); i < count; ++i) {
    const double a = actual.real(i);
    const double e = expected.real(i);
    if (!std::isfinite(a) || !std::isfinite(e)) continue;
    difference += (a - e) * (a - e);
    size += e * e;
    ++compared;
  }
  return compared == 0 ? NAN : std::sqrt(size == 0 ? difference : difference / size);
}

class Examiner {
 public:
  Examiner(Writer& writer, Runner& runner, const Seen& seen, const Model* model, int64_t budget_bytes)
      : writer_(writer),
        runner_(runner),
        program_(runner.program()),
        plan_(program_.plan),
        seen_(seen),
        intended_(intended_infinities(plan_.definition, program_.given)),
        budget_bytes_(budget_bytes),
        stats_(program_.tensors.size()),
        steps_(plan_.groups.size()),
        is_spoilt_(plan_.graph.size()) {
    for (size_t probe = 0; probe < seen.probes.size(); ++probe) stats_[seen.probes[probe].tensor] = seen.stats[probe];
    for (int step = std::ssize(program_.passes); step-- > 0;) {
      Steps& steps = steps_[program_.passes[step].group];
      steps = {step, std::max(steps.end, step + 1)};
    }
    if (model == nullptr) return;
    std::set<std::string> names;
    for (const wg::Group& group : plan_.groups) names.insert(plan_.stored.at(group.output).name);
    reference_.emplace(model->graph, model->inputs, names);
  }

  std::vector<int> run(const Progress& progress) {
    find_arrivals();
    int done = 0;
    for (int group = 0; group < std::ssize(plan_.groups); ++group) {
      const TensorStats& stats = stats_of(group);
      if (!reference_ && stats.nan_count + stats.inf_count == 0) continue;
      progress(reference_ ? "Checking against the reference" : "Tracing NaN and Inf", group, std::ssize(plan_.groups));
      if (reference_) {
        check(group, *reference_);
      } else {
        runner_.run_steps(std::exchange(done, steps_[group].end), steps_[group].end);
        trace(group, runner_.read(output_of(group)), false);
      }
    }
    warn_of_limits();
    return write_faults();
  }

 private:
  struct Steps {
    int first = 0;
    int end = 0;
  };

  const ProgramTensor& output_of(int group) const {
    return program_.tensors[program_.tensor_of.at(plan_.groups[group].output)];
  }
  const TensorStats& stats_of(int group) const { return stats_[program_.tensor_of.at(plan_.groups[group].output)]; }
  FaultWords words(int group) const {
    double magnitude = 0;
    for (const ValueId id : plan_.groups[group].inputs) {
      const auto tensor = program_.tensor_of.find(id);
      if (tensor != program_.tensor_of.end() && !intended_[id].negative)
        magnitude = std::fmax(magnitude, magnitude_of(stats_[tensor->second]));
    }
    return {program_, seen_.passes, steps_[group].end - 1, magnitude};
  }
  void add(int group, Fault fault) { faults_.emplace(group, std::move(fault)); }

  // A group's inputs outlive its passes. One that a kernel has no use for is never loaded.
  TensorMap inputs_of(int group) {
    TensorMap inputs;
    for (const ValueId id : plan_.groups[group].inputs) {
      if (program_.tensor_of.contains(id)) {
        inputs[id] = runner_.read(program_.tensors[program_.tensor_of.at(id)]);
      } else if (program_.given.contains(id)) {
        inputs[id] = program_.given.at(id);
      }
    }
    return inputs;
  }

  void find_arrivals() {
    for (const Probe& probe : seen_.probes) {
      const ProgramTensor& tensor = program_.tensors[probe.tensor];
      if (tensor.kind > TensorKind::Weight || stats_[probe.tensor].nan_count + stats_[probe.tensor].inf_count == 0)
        continue;
      const Tensor given = runner_.read(tensor);
      const Flags wrong = non_finite(given, intended_[tensor.value]);
      is_spoilt_[tensor.value] = !wrong.empty();
      for (const bool nans : {true, false}) {
        const Flags those =
            flag_where(std::ssize(wrong), [&](int64_t i) { return wrong[i] && std::isnan(given.real(i)) == nans; });
        const int group = program_.passes[probe.step].group;
        if (!those.empty()) add(group, words(group).arrival(probe.step, probe.tensor, nans, those));
      }
    }
  }

  void trace(int index, const Tensor& output, bool has_non_finite_step) {
    const wg::Group& group = plan_.groups[index];
    const Flags wrong = non_finite(output, intended_[group.output]);
    is_spoilt_[group.output] = !wrong.empty();
    if (wrong.empty() && !has_non_finite_step) return;
    const bool is_handed_some = std::ranges::any_of(group.inputs, [&](ValueId id) { return is_spoilt_[id]; });
    const TensorStats stats = compute_stats(output);
    bool is_traced = true;
    if (is_handed_some && stats.inf_count == 0 && !reference_) {
      is_traced = (spread_flops_ += group.flops) <= kSpreadFlops;
      if (!is_traced)
        writer_.add_loss(
            {"untraced", 1,
             "groups that were handed NaNs were taken to make none of their own; --check traces them all"});
    }
    bool makes_some = false;
    for (const Origin& origin :
         is_traced ? find_origins(plan_, intended_, group, inputs_of(index), output) : std::vector<Origin>()) {
      makes_some |= origin.how != Origin::How::Absorbed;
      add(index, words(index).origin(origin));
    }
    if (makes_some || wrong.empty()) return;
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
    const ProgramTensor& tensor = output_of(group);
    const TensorMap inputs = inputs_of(group);
    const Trial trial = run_poisoned(runner_, steps_[group].first, steps_[group].end);
    const Expected expected = expect(plan_.definition, inputs, tensor.value, tensor.stored.dtype);
    const size_t faults_before = faults_.size();
    if (!trial.unwritten.empty()) add(group, words(group).unwritten(trial));
    for (const Trial::Overrun& overrun : trial.overruns) add(group, words(group).overrun(overrun));
    if (!trial.unstable.empty()) add(group, words(group).unstable(trial));

    const Tensor output =
        trial.unwritten.empty() && trial.unstable.empty() ? trial.second : mended(tensor, trial, expected.value);
    if (const Flags wrong = expected.mismatches(output); !wrong.empty())
      add(group, words(group).mismatch(expected, output, wrong));
    trace(group, output, expected.has_non_finite_step);

    const Fault place = words(group).unstable();
    Comparison comparison{place.pass, place.slot, finite_error(output, expected.value)};
    const bool is_first_fault = faults_before == 0 && !faults_.empty();
    comparison.local_reference = keep(expected.value, tensor, is_first_fault);
    if (const std::optional<Tensor> exact = reference.take(tensor.stored.name);
        exact && exact->count() == output.count()) {
      comparison.accumulated_error = finite_error(output, *exact);
      comparison.accumulated_reference = keep(*exact, tensor, is_first_fault);
    }
    writer_.add_comparison(comparison);
  }

  // Puts the reference's values in the place of poison, so that later groups are not blamed for it.
  Tensor mended(const ProgramTensor& tensor, const Trial& trial, const Tensor& expected) {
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
      const Stored& stored = output_of(group).stored;
      const double magnitude = stored.is_mask ? stats_of(group).max : magnitude_of(stats_of(group));
      if (!is_float(stored.dtype) || !(magnitude > limit / 2) || stats_of(group).inf_count > 0) continue;
      if (stored.dtype == DType::F16) {
        add(group, words(group).near_limit(magnitude));
      } else if (!stored.is_mask) {
        wide.push_back(group);
      }
    }
    const bool has_halves = std::ranges::any_of(program_.tensors, [](const ProgramTensor& tensor) {
      return tensor.kind > TensorKind::Weight && tensor.stored.dtype == DType::F16;
    });
    if (!wide.empty() && !has_halves)
      add(wide[0], words(wide[0]).past_limit(magnitude_of(stats_of(wide[0])), std::ssize(wide)));
  }

  std::vector<int> write_faults() {
    // Whether a value's NaN or Inf gets to an output, through nothing but tensors that hold one.
    std::vector<bool> escapes(plan_.graph.size());
    for (const ValueId id : plan_.graph.outputs) escapes[id] = is_spoilt_[id];
    for (auto group = plan_.groups.rbegin(); group != plan_.groups.rend(); ++group) {
      for (const ValueId id : group->inputs) escapes[id] = escapes[id] || (is_spoilt_[id] && escapes[group->output]);
    }
    std::vector<int> faulty;
    for (auto& [group, fault] : faults_) {
      if (fault.severity == Severity::Fault) {
        faulty.push_back(group);
        if ((fault.kind == "nan" || fault.kind == "inf") && fault.moment == Moment::After)
          fault.detail += escapes[plan_.groups[group].output]
                              ? " NaN or Inf spreads from its group to the model's output."
                              : " It turns finite again before any output, which hides it.";
      }
      writer_.add_fault(fault);
    }
    return faulty;
  }

  Writer& writer_;
  Runner& runner_;
  const Program& program_;
  const Plan& plan_;
  const Seen& seen_;
  std::vector<Infinities> intended_;
  int64_t budget_bytes_;
  std::vector<TensorStats> stats_;  // by tensor
  std::vector<Steps> steps_;        // by group
  std::vector<bool> is_spoilt_;     // by value: it holds a NaN or an unintended Inf
  std::optional<ModelReference> reference_;
  std::multimap<int, Fault> faults_;  // by group
  int64_t spread_flops_ = 0;
};

}  // namespace

std::vector<int> examine(Writer& writer, Runner& runner, const Seen& seen, const Model* model, int64_t budget_bytes,
                         const Progress& progress) {
  return Examiner(writer, runner, seen, model, budget_bytes).run(progress);
}

}  // namespace wg::capture
