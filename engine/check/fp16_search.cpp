#include "engine/check/fp16_search.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/base/error.h"
#include "engine/check/fp16_rules.h"
#include "engine/check/sensitivity.h"
#include "engine/check/steps.h"
#include "engine/plan/rewrites.h"
#include "engine/reference/numbers.h"
#include "engine/tensor/stats.h"

namespace wg {
namespace {

class Fp16Search {
 public:
  Fp16Search(const Graph& graph, const TensorMap& inputs, std::vector<NodeWidth> widths, const OutputError& error,
             double tolerance, const Progress& progress)
      : graph_(graph),
        inputs_(inputs),
        choice_{std::move(widths)},
        error_(error),
        tolerance_(tolerance),
        progress_(progress),
        reads_(graph.size()) {
    const std::vector<bool> live = live_values(graph);
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (!live[id]) continue;
      steps_.push_back(id);
      for (const ValueId input : graph[id].inputs) ++reads_[input];
    }
    for (const ValueId id : graph.outputs) ++reads_[id];
  }

  Fp16Choice run(const std::vector<TensorMap>& other_inputs) {
    std::vector<NodeId> open = keep_what_overflows(other_inputs);
    if (try_narrowing(open)) return choice_;
    const std::vector<double> costs = costs_of_nodes();
    std::ranges::stable_sort(open, {}, [&](NodeId node) { return costs[node]; });
    // No gradient shows what rounding does to a comparison or an index, so the nodes that lead to one come last.
    const std::vector<bool> decides = deciding_nodes();
    const auto first_deciding =
        std::stable_partition(open.begin(), open.end(), [&](NodeId node) { return !decides[node]; });
    narrow({open.begin(), first_deciding});
    narrow({first_deciding, open.end()});
    return choice_;
  }

 private:
  // A stretch below 1 moves the grid of fp16 numbers, and so gives other errors of the same size. What fp16 holds
  // exactly stays exact.
  static Tensor in_fp16(const Tensor& tensor, double stretch) {
    std::vector<double> numbers = numbers_of<double>(tensor);
    for (double& x : numbers) {
      const double nearest = round_to(DType::F16, x);
      x = stretch == 1 || nearest == x || std::isinf(nearest) ? nearest : round_to(DType::F16, x * stretch) / stretch;
    }
    return tensor_from_reals(DType::F32, tensor.shape, numbers);
  }

  bool is_narrow(const Value& value) const {
    return !value.inputs.empty() && !value.nodes.empty() && choice_.widths[value.nodes.back()] == NodeWidth::Fp16;
  }
  // Whether it is one of the model's own f32 tensors.
  bool may_round(ValueId id) const { return graph_[id].dtype == DType::F32 && !graph_[id].name.empty(); }

  Tensor as_operand(ValueId id, const Tensor& tensor, double stretch) {
    if (!may_round(id) || is_narrow(graph_[id])) return tensor;
    if (!graph_[id].inputs.empty()) return in_fp16(tensor, stretch);
    if (!rounded_leaves_.contains(id)) rounded_leaves_[id] = convert(tensor, DType::F16);
    return rounded_leaves_[id];
  }

  std::vector<Tensor> outputs(TensorMap live, double stretch,
                              const std::function<void(ValueId, const Tensor&)>& watch = {}) {
    std::vector<int> reads = reads_;
    for (const ValueId id : steps_) {
      const Value& value = graph_[id];
      progress_("Trying nodes in fp16", choice_.trials, 0);
      std::vector<Tensor> operands;
      for (const ValueId input : value.inputs) {
        operands.push_back(is_narrow(value) ? as_operand(input, live.at(input), stretch) : live.at(input));
        if (--reads[input] == 0) live.erase(input);
      }
      if (!value.is<Input>()) live[id] = evaluate_value(graph_, id, operands);
      if (is_narrow(value) && may_round(id)) live[id] = in_fp16(live[id], stretch);
      if (watch && may_round(id)) watch(id, live[id]);
    }
    std::vector<Tensor> results;
    results.reserve(graph_.outputs.size());
    for (const ValueId id : graph_.outputs) results.push_back(live.at(id));
    return results;
  }

  void keep(NodeId node, NodeWidth reason) {
    if (choice_.widths[node] == NodeWidth::Accuracy) choice_.widths[node] = reason;
  }

  // Runs the model in fp32. Gives the nodes that are left to decide.
  std::vector<NodeId> keep_what_overflows(const std::vector<TensorMap>& other_inputs) {
    std::ranges::replace(choice_.widths, NodeWidth::Fp16, NodeWidth::Accuracy);
    const std::vector<bool> masks = mask_values(graph_, inputs_);
    std::vector<bool> is_wide = masks;
    std::vector<double> magnitudes(graph_.size());
    const auto measure = [&](ValueId id, const Tensor& tensor) {
      const TensorStats stats = compute_stats(tensor);
      if (overflows(DType::F16, stats.min) || overflows(DType::F16, stats.max)) is_wide[id] = true;
      if (!masks[id]) magnitudes[id] = std::fmax(std::fmax(-stats.min, stats.max), magnitudes[id]);
    };
    exact_ = outputs(inputs_, 1, measure);
    for (const TensorMap& inputs : other_inputs) outputs(inputs, 1, measure);
    for (size_t i = 0; i < exact_.size(); ++i) {
      if (compute_stats(exact_[i]).nan_count > 0)
        throw bad_input("the output '{}' holds NaNs already in fp32", graph_[graph_.outputs[i]].name);
    }
    const auto keep_around = [&](const std::vector<bool>& values, NodeWidth width) {
      const auto is_meant = [&](ValueId id) { return values[id] && may_round(id); };
      for (const ValueId id : steps_) {
        const Value& value = graph_[id];
        if (!value.nodes.empty() && (is_meant(id) || std::ranges::any_of(value.inputs, is_meant)))
          keep(value.nodes.back(), width);
      }
    };
    keep_around(is_wide, NodeWidth::Range);
    keep_around(values_without_headroom(graph_, magnitudes), NodeWidth::Headroom);
    const std::vector<bool> counts = counting_nodes(graph_);
    for (NodeId node = 0; node < std::ssize(counts); ++node) {
      if (counts[node]) keep(node, NodeWidth::Position);
    }
    std::vector<NodeId> open;
    for (NodeId node = 0; node < std::ssize(choice_.widths); ++node) {
      if (choice_.widths[node] == NodeWidth::Accuracy) open.push_back(node);
    }
    return open;
  }

  // By node: the squared error from rounding its operands and results.
  std::vector<double> costs_of_nodes() const {
    const std::vector<double> shares = fp16_sensitivities(graph_, inputs_, progress_);
    std::vector<double> costs(graph_.nodes.size());
    for (const ValueId id : steps_) {
      const Value& value = graph_[id];
      if (value.nodes.empty()) continue;
      costs[value.nodes.back()] += shares[id];
      for (const ValueId input : value.inputs) costs[value.nodes.back()] += shares[input];
    }
    return costs;
  }

  std::vector<bool> deciding_nodes() const {
    std::vector<bool> values(graph_.size());
    std::vector<bool> nodes(graph_.nodes.size());
    for (auto id = steps_.rbegin(); id != steps_.rend(); ++id) {
      const Value& value = graph_[*id];
      if (!values[*id] && is_float(value.dtype)) continue;
      if (!value.nodes.empty()) nodes[value.nodes.back()] = true;
      for (const ValueId input : value.inputs) values[input] = true;
    }
    return nodes;
  }

  // Another runtime rounds otherwise, so one close result may be luck. The nearer the errors come to the tolerance, the
  // more roundings are tried, each unlike any before it.
  bool is_safe() {
    constexpr int kMostRoundings = 6;
    double worst = 0;
    for (int count = 0; count < 2 || count < kMostRoundings * std::min(1.0, 2 * worst / tolerance_); ++count) {
      const double stretch =
          count == 0 ? 1 : 1 - std::fmod(static_cast<double>(choice_.trials) * std::numbers::phi, 1) / 2;
      ++choice_.trials;
      worst = std::max(worst, error_(outputs(inputs_, stretch), exact_));
      if (worst > tolerance_) return false;
    }
    return true;
  }

  bool try_narrowing(std::span<const NodeId> nodes) {
    for (const NodeId node : nodes) choice_.widths[node] = NodeWidth::Fp16;
    if (is_safe()) return true;
    for (const NodeId node : nodes) choice_.widths[node] = NodeWidth::Accuracy;
    return false;
  }

  // Narrows ever longer stretches of the nodes, and halves one that fails. Once several have failed alone, the rest
  // stay untried unless they are few: they matter more still.
  void narrow(std::span<const NodeId> nodes) {
    constexpr size_t kFew = 16;
    constexpr int kMostFailures = 8;
    size_t step = nodes.size();
    size_t failing = 0;  // the length of a stretch from here that is known to fail, if there is one
    for (int failures = 0; !nodes.empty() && (failures < kMostFailures || nodes.size() <= kFew);) {
      const size_t count = failing > 0 ? (failing + 1) / 2 : std::min(step, nodes.size());
      if (failing != 1 && try_narrowing(nodes.first(count))) {
        nodes = nodes.subspan(count);
        if (failing > 0) failing -= count;
        step = 2 * count;
      } else if (count > 1) {
        failing = count;
      } else {
        nodes = nodes.subspan(1);
        ++failures;
        failing = 0;
        step = 1;
      }
    }
  }

  const Graph& graph_;
  const TensorMap& inputs_;
  Fp16Choice choice_;
  const OutputError& error_;
  double tolerance_;
  const Progress& progress_;
  std::vector<ValueId> steps_;
  std::vector<int> reads_;
  std::vector<Tensor> exact_;
  TensorMap rounded_leaves_;
};

}  // namespace

Fp16Choice choose_fp16_nodes(const Graph& graph, const TensorMap& inputs, const std::vector<TensorMap>& other_inputs,
                             std::vector<NodeWidth> widths, const OutputError& error, double tolerance,
                             const Progress& progress) {
  return Fp16Search(graph, inputs, std::move(widths), error, tolerance, progress).run(other_inputs);
}

}  // namespace wg
