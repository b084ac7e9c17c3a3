#include "engine/onnx/stages.h"

#include <algorithm>

#include "engine/onnx/lowering.h"
#include "engine/onnx/seeding.h"
#include "engine/reference/reference.h"

namespace wg {
namespace {

// The reference does this much in about the time that it takes to compile a stage's kernels.
constexpr double kSmallStageSteps = 1e8;

bool is_contraction(const Value& value) { return value.is<MatMul>() || value.is<Conv>(); }

double steps_of(const Graph& graph, const Value& value) {
  constexpr double kProductsInStep = 16;
  const auto count = static_cast<double>(value.count());
  if (value.inputs.empty()) return 0;
  if (!is_contraction(value)) return count;
  const Shape& right = graph[value.inputs[1]].shape;
  const int64_t depth = value.is<Conv>() ? element_count(std::span(right).subspan(1)) : right[right.size() - 2];
  return count * (1 + static_cast<double>(depth) / kProductsInStep);
}

bool are_same_tensors(const Tensor& a, const Tensor& b) {
  return a.shape == b.shape && std::ranges::equal(a.bytes.span, b.bytes.span);
}

}  // namespace

void Stages::notice_once(std::string notice) {
  if (std::ranges::count(model_.notices, notice) == 0) model_.notices.push_back(std::move(notice));
}

Stages::Facts& Stages::facts_of(ValueId id) {
  for (ValueId next = static_cast<ValueId>(facts_.size()); next < model_.graph.size(); ++next) {
    const Value& value = model_.graph[next];
    Facts facts{.varies = value.is<Input>()};
    for (const ValueId input : value.inputs) {
      facts.varies |= facts_[input].varies;
      facts.is_rounded |= facts_[input].is_rounded;
      ++facts_[input].reads;
    }
    const bool moves = value.inputs.empty() || value.is<View>() || value.is<Concat>() || value.is<Gather>();
    facts.is_rounded |= facts.varies && is_float(value.dtype) && !moves;
    facts_.push_back(facts);
  }
  return facts_[id];
}

std::set<ValueId> Stages::prepare(const std::vector<ValueId>& wanted, std::string_view decides, bool takes_seeds) {
  std::set<ValueId> steps;
  std::set<ValueId> inputs;
  for (std::vector<ValueId> pending = wanted; !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    const Value& value = model_.graph[id];
    if (value.is<Input>()) {
      inputs.insert(id);
    } else if (!known_.contains(id) && steps.insert(id).second) {
      takes_seeds |= is_contraction(value) && varies(id);
      pending.insert(pending.end(), value.inputs.begin(), value.inputs.end());
    }
  }
  std::vector<ValueId> lacking;
  for (const ValueId id : inputs) {
    if (model_.inputs.contains(id)) continue;
    if (!takes_seeds && seeded_.empty()) {
      throw bad_input("the values of the input '{0}' decide {1}; give them with --input {0}=FILE",
                      model_.graph[id].name, decides);
    }
    lacking.push_back(id);
  }
  seed_inputs(options_.seed, lacking, model_);
  seeded_.insert(lacking.begin(), lacking.end());
  for (const ValueId id : inputs) {
    known_[id] = model_.inputs.at(id);
    if (decides.empty()) continue;
    notice_once(fmt::format("the {}input '{}' decides {}, so the model is specialised to its values",
                            seeded_.contains(id) ? "seeded " : "", model_.graph[id].name, decides));
  }
  return steps;
}

std::vector<Tensor> Stages::run_on_device(const std::vector<ValueId>& wanted, const std::set<ValueId>& steps) const {
  Graph stage{.nodes = model_.graph.nodes};
  TensorMap inputs;
  std::map<ValueId, ValueId> new_ids;
  const auto renumbered = [&](ValueId id) {
    if (!new_ids.contains(id)) {
      const Value& value = model_.graph[id];
      new_ids[id] = Builder(stage).input(value.name, value.dtype, value.shape);
      inputs[new_ids[id]] = convert(known_.at(id), value.dtype);
    }
    return new_ids[id];
  };
  for (const ValueId id : steps) {
    Value value = model_.graph[id];
    for (ValueId& input : value.inputs) input = renumbered(input);
    new_ids[id] = stage.size();
    stage.values.push_back(std::move(value));
  }
  for (const ValueId id : wanted) stage.outputs.push_back(renumbered(id));
  return options_.run_stage(stage, inputs);
}

std::vector<Tensor> Stages::compute(const std::vector<ValueId>& wanted, const std::set<ValueId>& steps) {
  const Graph& graph = model_.graph;
  double work = 0;
  for (const ValueId id : steps) {
    if (varies(id)) work += steps_of(graph, graph[id]);
    for (const ValueId input : graph[id].inputs) --facts_of(input).reads;
  }
  std::vector<ValueId> kept = wanted;
  for (const ValueId id : steps) {
    if (facts_of(id).reads > 0 && varies(id) && std::ranges::count(wanted, id) == 0) kept.push_back(id);
  }
  const bool is_large = work > kSmallStageSteps && options_.run_stage;
  for (const ValueId id : steps) {
    if (!is_large && !graph[id].is<Constant>()) require_table_size(graph[id].count());
  }
  std::vector<Tensor> results = is_large ? run_on_device(kept, steps) : evaluate_rounded(graph, known_, kept);
  for (size_t i = 0; i < kept.size(); ++i) known_[kept[i]] = results[i];
  results.resize(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) results[i] = convert(results[i], graph[wanted[i]].dtype);
  return results;
}

std::vector<Tensor> Stages::settle(const std::vector<ValueId>& operands, const Decide& rule, std::string_view decides,
                                   bool takes_seeds) {
  const std::set<ValueId> steps = prepare(operands, decides, takes_seeds);
  if (std::ranges::none_of(operands, [&](ValueId id) { return facts_of(id).is_rounded; }))
    return rule(compute(operands, steps));
  const size_t index = model_.decisions.size();
  std::vector<Tensor> results =
      index < options_.decided.size() ? options_.decided[index] : rule(compute(operands, steps));
  model_.decisions.push_back({operands, rule, results});
  return results;
}

Tensor Stages::known_tensor(ValueId id, std::string_view decides) {
  const Tensor tensor = settle(
      {id}, [](const std::vector<Tensor>& operands) { return operands; }, decides, false)[0];
  facts_of(id).is_rounded = false;
  return known_[id] = tensor;
}

std::vector<Tensor> Stages::decide(const std::vector<ValueId>& operands, const Decide& rule) {
  return settle(operands, rule, "a shape", true);
}

ValueId Stages::cut_at(ValueId id) {
  const Tensor tensor = compute({id}, prepare({id}, "", true))[0];
  // What was decided on the way here is no part of the run.
  for (Decision& decision : model_.decisions) decision.operands.clear();
  const ValueId input = Builder(model_.graph).input(model_.graph[id].name, tensor.dtype, tensor.shape);
  model_.graph.values[id].name.clear();
  model_.inputs[input] = tensor;
  return input;
}

std::optional<Decided> corrected_decisions(const Model& model, const std::vector<Tensor>& outputs) {
  Decided decided;
  auto next = outputs.begin() + static_cast<int64_t>(model.output_count);
  for (const Decision& decision : model.decisions) {
    const std::vector<Tensor> operands(next, next + std::ssize(decision.operands));
    next += std::ssize(operands);
    decided.push_back(operands.empty() ? decision.results : decision.decide(operands));
    if (!std::ranges::equal(decided.back(), decision.results, are_same_tensors)) return decided;
  }
  return std::nullopt;
}

}  // namespace wg
