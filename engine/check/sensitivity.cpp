#include "engine/check/sensitivity.h"

#include <cmath>
#include <random>

#include "engine/check/gradients.h"
#include "engine/plan/rewrites.h"
#include "engine/reference/numbers.h"

namespace wg {
namespace {

double finite_or_zero(double x) { return std::isfinite(x) ? x : 0; }

class Tape {
 public:
  Tape(const Graph& graph, TensorMap inputs, const Progress& progress)
      : graph_(graph), progress_(progress), kept_(std::move(inputs)) {
    const std::vector<bool> live = live_values(graph);
    for (ValueId id = 0; id < graph.size(); ++id) {
      const Value& value = graph[id];
      // Broadcasts and transposed weights are made again where they are needed.
      const bool is_remade = value.is<View>() && kept_.contains(value.inputs[0]) &&
                             (graph[value.inputs[0]].is<Constant>() || value.count() > graph[value.inputs[0]].count());
      if (!live[id] || value.is<Input>() || is_remade) continue;
      progress(kDoing, id, graph.size());
      const Tensor result = evaluate_value(graph, id, operands_of(id));
      kept_[id] = result.dtype == DType::F64 && value.dtype != DType::F64 ? convert(result, DType::F32) : result;
    }
  }

  // A sum of the outputs under random signs has, on average, the squared error of them all.
  void add_probe(std::mt19937& random, double weight, std::vector<double>& shares) const {
    std::map<ValueId, Gradient> open;
    for (const ValueId id : graph_.outputs) {
      if (!is_float(graph_[id].dtype) || graph_[id].count() == 0) continue;
      Gradient& signs = open[id] = numbers_of<double>(tensor_of(id));
      double squares = 0;
      for (const double x : signs) squares += finite_or_zero(x * x);
      for (double& x : signs) x = (random() % 2 == 0 ? 1 : -1) / std::sqrt(squares > 0 ? squares : 1);
    }
    while (!open.empty()) {
      const auto last = open.extract(std::prev(open.end()));
      const ValueId id = last.key();
      const Gradient& gradient = last.mapped();
      progress_(kDoing, graph_.size() - id, graph_.size());
      const Tensor result = tensor_of(id);
      if (!graph_[id].name.empty()) shares[id] += weight * squared_effect(result, gradient);
      const std::vector<Gradient> found = graph_[id].inputs.empty()
                                              ? std::vector<Gradient>()
                                              : operand_gradients(graph_, id, operands_of(id), result, gradient);
      for (size_t slot = 0; slot < found.size(); ++slot) {
        if (found[slot].empty()) continue;
        Gradient& total = open[graph_[id].inputs[slot]];
        total.resize(found[slot].size());
        for (size_t i = 0; i < total.size(); ++i) total[i] += finite_or_zero(found[slot][i]);
      }
    }
  }

 private:
  static constexpr const char* kDoing = "Ranking the nodes";

  static double squared_effect(const Tensor& tensor, const Gradient& gradient) {
    const Gradient numbers = numbers_of<double>(tensor);
    double squares = 0;
    for (size_t i = 0; i < numbers.size(); ++i) {
      const double effect = finite_or_zero(gradient[i] * (round_to(DType::F16, numbers[i]) - numbers[i]));
      squares += effect * effect;
    }
    return squares;
  }

  Tensor tensor_of(ValueId id) const {
    const auto found = kept_.find(id);
    return found != kept_.end() ? found->second : evaluate_value(graph_, id, {kept_.at(graph_[id].inputs[0])});
  }

  std::vector<Tensor> operands_of(ValueId id) const {
    std::vector<Tensor> operands;
    for (const ValueId input : graph_[id].inputs) operands.push_back(tensor_of(input));
    return operands;
  }

  const Graph& graph_;
  const Progress& progress_;
  TensorMap kept_;
};

}  // namespace

std::vector<double> fp16_sensitivities(const Graph& graph, const TensorMap& inputs, const Progress& progress) {
  constexpr int kProbes = 2;
  const Tape tape(graph, inputs, progress);
  std::vector<double> shares(graph.size());
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): a model always gets the same choice
  for (int probe = 0; probe < kProbes; ++probe) tape.add_probe(random, 1.0 / kProbes, shares);
  return shares;
}

}  // namespace wg
