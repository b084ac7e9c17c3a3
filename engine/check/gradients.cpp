#include "engine/check/gradients.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "engine/check/steps.h"
#include "engine/graph/builder.h"
#include "engine/plan/rewrites.h"
#include "engine/reference/numbers.h"

namespace wg {
namespace {

Tensor as_doubles(const Shape& shape, Gradient numbers) {
  return result_of({.dtype = DType::F64, .shape = shape}, std::move(numbers));
}

class Differentiator {
 public:
  Differentiator(const Graph& graph, ValueId id, const std::vector<Tensor>& operands, const Tensor& result,
                 const Gradient& gradient)
      : graph_(graph), id_(id), value_(graph[id]), operands_(operands), result_(result), gradient_(gradient) {}

  std::vector<Gradient> run() const {
    std::vector<Gradient> found(operands_.size());
    if (value_.is<Gather>() && is_weight(0)) return found;
    if (value_.is<View>() || value_.is<Concat>() || value_.is<Gather>()) return through_moves();
    for (size_t slot = 0; slot < found.size(); ++slot) {
      if (is_float(operands_[slot].dtype)) found[slot] = of_operand(slot);
    }
    return found;
  }

 private:
  bool is_weight(size_t slot) const { return graph_[under_views(graph_, value_.inputs[slot])].is<Constant>(); }
  Tensor incoming() const { return as_doubles(value_.shape, gradient_); }

  // Moving the elements' numbers shows where each came from.
  std::vector<Gradient> through_moves() const {
    if (is_reshape(graph_, value_)) return {gradient_};
    std::vector<Tensor> numbered = operands_;
    Shape starts{0};
    for (Tensor& operand : numbered) {
      Gradient places(is_float(operand.dtype) ? operand.count() : 0);
      std::iota(places.begin(), places.end(), static_cast<double>(starts.back()));
      starts.push_back(starts.back() + std::ssize(places));
      if (is_float(operand.dtype)) operand = as_doubles(operand.shape, std::move(places));
    }
    const Gradient sources = numbers_of<double>(evaluate_value(graph_, id_, numbered));
    Gradient all(starts.back());
    for (size_t i = 0; i < sources.size(); ++i) all[static_cast<size_t>(sources[i])] += gradient_[i];
    std::vector<Gradient> found;
    for (size_t slot = 0; slot < numbered.size(); ++slot)
      found.emplace_back(all.begin() + starts[slot], all.begin() + starts[slot + 1]);
    return found;
  }

  Gradient of_operand(size_t slot) const {
    if (value_.is<Elementwise>()) {
      Gradient found = slopes(slot);
      for (size_t i = 0; i < found.size(); ++i) found[i] *= gradient_[i];
      return found;
    }
    if (value_.is<MatMul>()) return is_weight(slot) ? Gradient() : of_factor(slot);
    if (const auto* conv = value_.as<Conv>()) {
      if (slot == 1) return {};
      Conv back = *conv;
      back.transposed = !conv->transposed;
      return numbers_of<double>(evaluate_conv({back, {}, DType::F64, operands_[0].shape}, incoming(), operands_[1]));
    }
    if (const auto* scatter = value_.as<Scatter>()) {
      if (slot == 0) return gradient_;
      const Graph back{.values = {{Gather{scatter->axis}, {}, DType::F64, operands_[1].shape}}};
      return numbers_of<double>(evaluate_value(back, 0, {incoming(), operands_[1]}));
    }
    return along_rows();
  }

  Gradient slopes(size_t slot) const {
    using enum ScalarOp;
    const ScalarOp op = value_.as<Elementwise>()->op;
    if (op == Add || op == Sub || op == Cast || op == Floor || op == Ceil || op == Round || op == Bitcast) {
      Gradient constant(gradient_.size(), op == Sub && slot == 1 ? -1 : 1);
      return constant;
    }
    if (op == Mul) return numbers_of<double>(operands_[1 - slot]);
    if (op == Pow && slot == 1 && is_weight(1)) return {};
    const Gradient at = numbers_of<double>(operands_[slot]);
    const auto step_at = [](double x) { return x == 0 ? 1e-9 : 1e-6 * std::abs(x); };
    const auto shifted = [&](double side) {
      Gradient moved = at;
      for (double& x : moved) x += side * step_at(x);
      std::vector<Tensor> operands = operands_;
      operands[slot] = as_doubles(value_.shape, std::move(moved));
      return numbers_of<double>(evaluate_elementwise(value_, operands));
    };
    Gradient found = shifted(1);
    const Gradient below = shifted(-1);
    for (size_t i = 0; i < found.size(); ++i) found[i] = (found[i] - below[i]) / (2 * step_at(at[i]));
    return found;
  }

  Gradient of_factor(size_t slot) const {
    Graph back;
    Builder builder(back);
    Shape order(value_.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::reverse(order.end() - 2, order.end());
    const ValueId other = builder.transpose(builder.constant(operands_[1 - slot]), order);
    const ValueId given = builder.constant(incoming());
    // No rule applies to these types together, and the reference takes any.
    back.values.push_back({MatMul{}, slot == 0 ? std::vector{given, other} : std::vector{other, given}, DType::F64,
                           operands_[slot].shape});
    return numbers_of<double>(evaluate(back, {}, {back.size() - 1})[0]);
  }

  Gradient along_rows() const {
    const Gradient x = numbers_of<double>(operands_[0]);
    const Gradient y = numbers_of<double>(result_);
    const Gradient& g = gradient_;
    const auto* reduce = value_.as<Reduce>();
    const Rows rows =
        reduce != nullptr ? reduce->rows : (value_.is<Scan>() ? value_.as<Scan>()->rows : *whole_rows(value_));
    Gradient found(x.size());
    int64_t at = 0;
    for_each_row(rows, [&](const Shape& row) {
      const auto sum = [&](auto term) {
        return std::accumulate(row.begin(), row.end(), 0.0, [&](double total, int64_t i) { return total + term(i); });
      };
      const auto set = [&](auto rule) {
        for (const int64_t i : row) found[i] = rule(i);
      };
      if (reduce != nullptr) {
        set([&](int64_t i) {
          if (reduce->kind == Reduce::Kind::Prod) return g[at] * y[at] / x[i];
          return reduce->kind == Reduce::Kind::Sum || x[i] == y[at] ? g[at] : 0;
        });
        ++at;
        return;
      }
      double total = sum([&](int64_t i) { return g[i]; });
      if (value_.is<Scan>()) return set([&](int64_t i) { return std::exchange(total, total - g[i]); });
      const double along = sum([&](int64_t i) { return g[i] * y[i]; });
      if (const auto* softmax = value_.as<Softmax>())
        return set([&](int64_t i) { return softmax->log ? g[i] - std::exp(y[i]) * total : y[i] * (g[i] - along); });
      const Normalize& norm = *value_.as<Normalize>();
      const auto length = static_cast<double>(rows.length);
      const double mean = norm.centre ? sum([&](int64_t i) { return x[i]; }) / length : 0;
      const double deviation =
          std::sqrt(sum([&](int64_t i) { return (x[i] - mean) * (x[i] - mean); }) / length + norm.epsilon);
      set([&](int64_t i) { return (g[i] - ((norm.centre ? total : 0) + y[i] * along) / length) / deviation; });
    });
    return found;
  }

  const Graph& graph_;
  ValueId id_;
  const Value& value_;
  const std::vector<Tensor>& operands_;
  const Tensor& result_;
  const Gradient& gradient_;
};

}  // namespace

std::vector<Gradient> operand_gradients(const Graph& graph, ValueId id, const std::vector<Tensor>& operands,
                                        const Tensor& result, const Gradient& gradient) {
  return Differentiator(graph, id, operands, result, gradient).run();
}

}  // namespace wg
