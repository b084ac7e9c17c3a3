#include "engine/check/node_by_node.h"

#include <cmath>

#include "engine/check/ranges.h"
#include "engine/check/reach.h"
#include "engine/check/stepper.h"
#include "engine/graph/builder.h"
#include "engine/plan/fusion.h"

namespace wg {
namespace {

// Rounds to fp16 what fits. A masking value that does not fit becomes the -Inf that it is meant to be.
ValueId rounded_where_it_fits(Builder& builder, ValueId id, bool is_mask) {
  using enum ScalarOp;
  const ValueId rounded = builder.cast(builder.cast(id, DType::F16), DType::F32);
  const ValueId is_too_large =
      is_mask ? builder.apply(Equal, {rounded, builder.scalar(DType::F32, HUGE_VAL)}) : builder.apply(IsInf, {rounded});
  return builder.apply(Where, {is_too_large, id, rounded});
}

// The definition with f32 in the place of fp16. Only leaves and the nodes' results keep their names, since each named
// value costs a kernel.
Graph widened(const Plan& plan, const std::vector<Infinities>& intended) {
  const Graph& graph = plan.definition;
  Graph wide{.nodes = graph.nodes, .inputs = graph.inputs, .outputs = graph.outputs};
  Builder builder(wide);
  std::vector<ValueId> own_ids;
  std::vector<ValueId> wide_ids;
  for (ValueId id = 0; id < graph.size(); ++id) {
    Value value = graph[id];
    const bool is_leaf = value.inputs.empty();
    for (ValueId& input : value.inputs) input = wide_ids[input];
    if (value.dtype == DType::F16 && !is_leaf) value.dtype = DType::F32;
    if (!is_leaf) value.name.clear();
    builder.set_nodes(value.nodes);
    own_ids.push_back(wide.size());
    wide.values.push_back(std::move(value));

    ValueId result = own_ids.back();
    if (builder.dtype(result) == DType::F16) result = builder.cast(result, DType::F32);
    if (is_node_result(graph, id)) {
      if (plan.intended_dtypes[id] == DType::F16)
        result = rounded_where_it_fits(builder, result, intended[id].negative);
      wide.values[result].name = graph[id].name;
    }
    wide_ids.push_back(result);
  }
  for (ValueId& id : wide.inputs) id = own_ids[id];
  for (ValueId& id : wide.outputs) id = wide_ids[id];
  return wide;
}

// The values that reach nothing, through elementwise steps, but a branch of a Where whose own result is clean.
std::vector<bool> discarded_values(const Graph& graph, const std::set<std::string>& affected_names) {
  using enum ScalarOp;
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  std::vector<bool> discarded(graph.size());
  for (ValueId id = graph.size(); id-- > 0;) {
    discarded[id] =
        std::ranges::count(graph.outputs, id) == 0 && std::ranges::all_of(users[id], [&](ValueId user_id) {
          const Value& user = graph[user_id];
          const bool only_tests =
              user.is(IsNan) || user.is(IsInf) || (user.is(Equal) && user.inputs[0] == user.inputs[1]);
          const bool leaves_out = user.is(Where) && user.inputs[0] != id && !affected_names.contains(user.name);
          return only_tests || leaves_out || (discarded[user_id] && (user.is<Elementwise>() || user.is<View>()));
        });
  }
  return discarded;
}

// Reads the run of the widened graph. Its values are matched with the model's by their names.
class Watcher {
 public:
  Watcher(const Plan& model, const std::vector<Infinities>& intended, Runner& runner, Stepper& stepper)
      : model_(model),
        plan_(runner.program().plan),
        runner_(runner),
        stepper_(stepper),
        intended_(intended_infinities(plan_.definition, runner.program().given)),
        facts_(plan_.definition.size()) {
    std::map<std::string, ValueId> model_ids;
    for (ValueId id = 0; id < model.definition.size(); ++id) model_ids[model.definition[id].name] = id;
    for (ValueId id = 0; id < plan_.definition.size(); ++id) {
      const Value& value = plan_.definition[id];
      facts_[id].dtype = value.dtype;
      if (value.name.empty()) continue;
      facts_[id].dtype = model.intended_dtypes[model_ids.at(value.name)];
      intended_[id] = intended[model_ids.at(value.name)];
    }
  }

  NodeFindings run(const Progress& progress) {
    for (const ProgramTensor& tensor : runner_.program().tensors) {
      if (tensor.kind > TensorKind::Weight || !has_non_finite(*stepper_.stats_of(tensor.value))) continue;
      facts_[tensor.value].is_non_finite = !non_finite(runner_.read(tensor), intended_[tensor.value]).empty();
    }
    for (int group = 0; group < std::ssize(plan_.groups); ++group) {
      progress("Checking each node", group, std::ssize(plan_.groups));
      if (has_non_finite(stepper_.output_stats(group))) trace_non_finite(group);
      trace_overflow(group);
    }
    conclude();
    return std::move(findings_);
  }

 private:
  struct Facts {
    DType dtype = DType::F32;  // that it is meant to fit
    bool is_non_finite = false;
    std::optional<DType> overflowed;  // the type that it, or what it hands on, is too large for
  };

  static bool has_non_finite(const TensorStats& stats) { return stats.nan_count + stats.inf_count > 0; }

  bool is_handed_non_finite(const Group& group) const {
    return std::ranges::any_of(group.inputs, [&](ValueId id) { return facts_[id].is_non_finite; });
  }

  void trace_non_finite(int index) {
    const Group& group = plan_.groups[index];
    Facts& facts = facts_[group.output];
    const Infinities& intended = intended_[group.output];
    facts.is_non_finite = stepper_.output_stats(index).nan_count > 0 || (!intended.negative && !intended.positive);
    const bool is_handed_some = facts.is_non_finite && is_handed_non_finite(group);
    if (is_handed_some && keeps_finite(plan_, intended_, group, [&](ValueId id) { return stepper_.stats_of(id); }))
      return;
    stepper_.run_through(index);
    const Tensor output = stepper_.read_output(index);
    const Flags wrong = non_finite(output, intended);
    facts.is_non_finite = !wrong.empty();
    if (!facts.is_non_finite) return;
    const TensorMap inputs = stepper_.read_inputs(index);
    FlagMap given;
    for (const auto& [id, tensor] : inputs) {
      if (facts_[id].is_non_finite) given[id] = non_finite(tensor, intended_[id]);
    }
    if (is_all_reached(plan_.definition, inputs, std::move(given), group.output, wrong)) return;
    for (Origin& origin : find_origins(plan_, intended_, group, inputs, output)) {
      if (origin.how == Origin::How::Kernel) continue;
      if (origin.how == Origin::How::Stored) origin.how = Origin::How::Overflow;
      origin.dtype = facts.dtype;
      findings_.origins.push_back(std::move(origin));
    }
  }

  bool outgrows(int index, DType dtype) const {
    const TensorStats& stats = stepper_.output_stats(index);
    return overflows(dtype, stats.max) ||
           (overflows(dtype, stats.min) && !intended_[plan_.groups[index].output].negative);
  }

  void trace_overflow(int index) {
    const Group& group = plan_.groups[index];
    Facts& facts = facts_[group.output];
    for (const ValueId id : group.inputs) {
      const std::optional<DType> given = facts_[id].overflowed;
      if (given && outgrows(index, *given)) facts.overflowed = given;
    }
    if (!outgrows(index, facts.dtype)) return;
    facts.overflowed = facts.dtype;
    stepper_.run_through(index);
    const TensorMap inputs = stepper_.read_inputs(index);
    FlagMap given_too_large;
    for (const auto& [id, tensor] : inputs) {
      if (const std::optional<DType> given = facts_[id].overflowed)
        given_too_large[id] = too_large_for(*given, tensor, intended_[id]);
    }
    const Tensor output = stepper_.read_output(index);
    const Flags too_large = too_large_for(facts.dtype, output, intended_[group.output]);
    if (is_all_reached(plan_.definition, inputs, given_too_large, group.output, too_large)) return;
    if (std::optional<Origin> origin =
            find_overflow(plan_, intended_, group, inputs, output, too_large, given_too_large)) {
      origin->dtype = facts.dtype;
      findings_.origins.push_back(std::move(*origin));
    }
  }

  void conclude() {
    std::set<std::string> names;
    for (const Group& group : plan_.groups) {
      const Facts& facts = facts_[group.output];
      if (facts.is_non_finite || facts.overflowed) names.insert(plan_.definition[group.output].name);
    }
    names.erase("");
    const Graph& graph = model_.definition;
    const std::vector<bool> discarded = discarded_values(graph, names);
    std::set<NodeId> used;
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (!names.contains(graph[id].name) || graph[id].nodes.empty()) continue;
      findings_.affected.insert(graph[id].nodes.back());
      (discarded[id] ? findings_.discarded : used).insert(graph[id].nodes.back());
    }
    for (const NodeId node : used) findings_.discarded.erase(node);
    // A node's steps may pass through an Inf on purpose; only what comes out of it counts.
    std::erase_if(findings_.origins, [&](const Origin& origin) { return !findings_.affected.contains(origin.node); });
  }

  const Plan& model_;
  const Plan& plan_;
  Runner& runner_;
  Stepper& stepper_;
  std::vector<Infinities> intended_;
  std::vector<Facts> facts_;  // by value
  NodeFindings findings_;
};

}  // namespace

NodeFindings run_node_by_node(const Program& program, const DeviceInfo& device, const Progress& progress) {
  const Plan& plan = program.plan;
  const std::vector<Infinities> intended = intended_infinities(plan.definition, program.given);
  const Graph wide = widened(plan, intended);
  TensorMap inputs;
  for (size_t i = 0; i < wide.inputs.size(); ++i) inputs[wide.inputs[i]] = program.given.at(plan.definition.inputs[i]);
  // Folding would widen every fp16 weight.
  const std::unique_ptr<Runner> runner =
      make_runner(wide, inputs, {.no_fuse = {"*"}, .folds_constants = false}, device, progress);

  const std::vector<Probe> probes = probe_everything(runner->program());
  std::vector<TensorStats> stats(probes.size());
  runner->observe(probes, {[&](size_t probe, const TensorStats& seen) { stats[probe] = seen; }, {}});
  Stepper stepper(*runner, probes, stats);
  return Watcher(plan, intended, *runner, stepper).run(progress);
}

}  // namespace wg
