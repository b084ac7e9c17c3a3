// The optimisers of ai.onnx.preview.training. Their operands are the rate, the step's number, and then the weights,
// their gradients and each state, with one tensor of each kind for every weight.
#include "engine/onnx/expr.h"

namespace wg {
namespace {

struct Update {
  Expr rate;
  Expr step;
  Expr weight;
  Expr gradient;  // with that of the weight's norm
  std::vector<Expr> states;
};

// `rule` gives the next weight and states.
auto optimiser(int64_t state_count, std::vector<Expr> (*rule)(const Lowering&, const Update&)) {
  return [=](Lowering& node) {
    const int64_t count = (node.operand_count() - 2) / (2 + state_count);
    if (count < 1 || node.operand_count() != 2 + count * (2 + state_count) ||
        node.output_count() != count * (1 + state_count))
      throw bad_input("{} inputs do not fit {} outputs", node.operand_count(), node.output_count());
    for (int64_t i = 0; i < count; ++i) {
      const auto tensor = [&](int64_t kind) { return wide_operand(node, 2 + kind * count + i); };
      const Expr weight = tensor(0);
      const DType dtype = node.dtype(weight);
      Update update{weight.with(node[0]).cast(dtype), weight.with(node[1]).cast(dtype), weight,
                    tensor(1) + weight * node.real("norm_coefficient", 0)};
      for (int64_t state = 0; state < state_count; ++state) update.states.push_back(tensor(2 + state));
      const std::vector<Expr> results = rule(node, update);
      for (int64_t kind = 0; kind <= state_count; ++kind)
        node.set_output(kind * count + i, results[kind].cast(node.dtype(node[2 + i])));
    }
    return node.outputs()[0];
  };
}

std::vector<Expr> adagrad(const Lowering& node, const Update& at) {
  const Expr rate = at.rate / (at.step * node.real("decay_factor", 0) + 1.0);
  const Expr squares = at.states[0] + at.gradient * at.gradient;
  return {at.weight - rate * at.gradient / (squares(ScalarOp::Sqrt) + node.real("epsilon", 1e-6F)), squares};
}

std::vector<Expr> adam(const Lowering& node, const Update& at) {
  const double alpha = node.real("alpha", 0.9F);
  const double beta = node.real("beta", 0.999F);
  const Expr mean = at.states[0] * alpha + at.gradient * (1 - alpha);
  const Expr squares = at.states[1] * beta + at.gradient * at.gradient * (1 - beta);
  const auto bias = [&](double decay) { return 1.0 - combine(ScalarOp::Pow, decay, greater(at.step, 1.0)); };
  const Expr rate = where(0.0 < at.step, at.rate * bias(beta)(ScalarOp::Sqrt) / bias(alpha), at.rate);
  const Expr next = at.weight - rate * mean / (squares(ScalarOp::Sqrt) + node.real("epsilon", 1e-6F));
  return {next * (1 - node.real("norm_coefficient_post", 0)), mean, squares};
}

std::vector<Expr> momentum(const Lowering& node, const Update& at) {
  const auto alpha = node.attribute<double>("alpha");
  const Expr share = where(0.0 < at.step, at.step.number(node.attribute<double>("beta")), at.step.number(1));
  const Expr velocity = at.states[0] * alpha + share * at.gradient;
  const bool looks_ahead = node.choice("mode", {"standard", "nesterov"}) == "nesterov";
  return {at.weight - at.rate * (looks_ahead ? at.gradient + velocity * alpha : velocity), velocity};
}

}  // namespace

std::vector<Operator> training_operators() {
  return {
      {"ai.onnx.preview.training.Adagrad", 1, optimiser(1, adagrad)},
      {"ai.onnx.preview.training.Adam", 1, optimiser(2, adam)},
      {"ai.onnx.preview.training.Momentum", 1, optimiser(1, momentum)},
  };
}

}  // namespace wg
