#include "engine/check/fp16_search.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/base/error.h"
#include "engine/check/steps.h"
#include "engine/plan/rewrites.h"
#include "engine/reference/numbers.h"
#include "engine/tensor/stats.h"

namespace wg {
namespace {

class Fp16Search {
 public:
  Fp16Search(const Graph& graph, const TensorMap& inputs, std::vector<NodeWidth> widths, const Progress& progress)
      : graph_(graph), inputs_(inputs), choice_{std::move(widths)}, progress_(progress), reads_(graph.size()) {
    const std::vector<bool> live = live_values(graph);
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (!live[id]) continue;
      steps_.push_back(id);
      for (const ValueId input : graph[id].inputs) ++reads_[input];
    }
    for (const ValueId id : graph.outputs) ++reads_[id];
  }

  Fp16Choice run(double tolerance) {
    std::vector<NodeId> open = keep_what_overflows();
    if (try_narrowing(open, tolerance)) return choice_;
    // The first round spends only half, so that early nodes do not use up what the many harmless ones after them need.
    narrow(open, tolerance / 2);
    std::erase_if(open, [&](NodeId node) { return choice_.widths[node] == NodeWidth::Fp16; });
    for (const NodeId node : open) try_narrowing({&node, 1}, tolerance);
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

  std::vector<Tensor> outputs(double stretch, const std::function<void(ValueId, const Tensor&)>& watch = {}) {
    std::vector<int> reads = reads_;
    TensorMap live = inputs_;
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

  // Runs the model in fp32. Gives the nodes that are left to decide.
  std::vector<NodeId> keep_what_overflows() {
    std::ranges::replace(choice_.widths, NodeWidth::Fp16, NodeWidth::Accuracy);
    std::vector<bool> is_wide = mask_values(graph_, inputs_);
    exact_ = outputs(1, [&](ValueId id, const Tensor& tensor) {
      const TensorStats stats = compute_stats(tensor);
      if (overflows(DType::F16, stats.min) || overflows(DType::F16, stats.max)) is_wide[id] = true;
    });
    for (size_t i = 0; i < exact_.size(); ++i) {
      if (compute_stats(exact_[i]).nan_count > 0)
        throw bad_input("the output '{}' holds NaNs already in fp32", graph_[graph_.outputs[i]].name);
    }
    const auto needs_range = [&](ValueId id) { return is_wide[id] && may_round(id); };
    for (const ValueId id : steps_) {
      const Value& value = graph_[id];
      if (value.nodes.empty() || choice_.widths[value.nodes.back()] == NodeWidth::Fixed) continue;
      if (needs_range(id) || std::ranges::any_of(value.inputs, needs_range))
        choice_.widths[value.nodes.back()] = NodeWidth::Range;
    }
    std::vector<NodeId> open;
    for (NodeId node = 0; node < std::ssize(choice_.widths); ++node) {
      if (choice_.widths[node] == NodeWidth::Accuracy) open.push_back(node);
    }
    return open;
  }

  // Another runtime rounds otherwise, so one close result may be luck. The nearer the errors come to the tolerance, the
  // more roundings are tried, each unlike any before it.
  bool is_safe(double tolerance) {
    constexpr int kMostRoundings = 6;
    double worst = 0;
    for (int count = 0; count < 2 || count < kMostRoundings * std::min(1.0, 2 * worst / tolerance); ++count) {
      const double stretch =
          count == 0 ? 1 : 1 - std::fmod(static_cast<double>(choice_.trials) * std::numbers::phi, 1) / 2;
      ++choice_.trials;
      const std::vector<Tensor> results = outputs(stretch);
      for (size_t i = 0; i < results.size(); ++i) worst = std::max(worst, relative_l2_error(results[i], exact_[i]));
      if (worst > tolerance) return false;
    }
    return true;
  }

  bool try_narrowing(std::span<const NodeId> nodes, double tolerance) {
    for (const NodeId node : nodes) choice_.widths[node] = NodeWidth::Fp16;
    if (is_safe(tolerance)) return true;
    for (const NodeId node : nodes) choice_.widths[node] = NodeWidth::Accuracy;
    return false;
  }

  void narrow(std::span<const NodeId> nodes, double tolerance) {
    if (nodes.size() < 2) return;
    const size_t half = nodes.size() / 2;
    const bool is_first_half_fine = try_narrowing(nodes.first(half), tolerance);
    if (!is_first_half_fine) narrow(nodes.first(half), tolerance);
    if (!try_narrowing(nodes.subspan(half), tolerance)) narrow(nodes.subspan(half), tolerance);
  }

  const Graph& graph_;
  const TensorMap& inputs_;
  Fp16Choice choice_;
  const Progress& progress_;
  std::vector<ValueId> steps_;
  std::vector<int> reads_;
  std::vector<Tensor> exact_;
  TensorMap rounded_leaves_;
};

}  // namespace

Fp16Choice choose_fp16_nodes(const Graph& graph, const TensorMap& inputs, std::vector<NodeWidth> widths,
                             double tolerance, const Progress& progress) {
  return Fp16Search(graph, inputs, std::move(widths), progress).run(tolerance);
}

}  // namespace wg
