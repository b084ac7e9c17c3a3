// Losses over classes.
#include "engine/onnx/expr.h"

namespace wg {
namespace {

// From log-probabilities of [batch, classes, space...].
ValueId class_loss(Lowering& node, Expr scores) {
  Expr targets = scores.with(node[1]).cast(DType::I64);
  Expr counts(node, node.broadcast(node.scalar(DType::Bool, 1), targets.shape()));
  if (node.has("ignore_index")) {
    counts = equal(targets, node.attribute<int64_t>("ignore_index"))(ScalarOp::Not);
    targets = zero_unless(counts, targets);
  }
  const Expr indices = targets.unsqueeze(1);
  const Expr picked(node, node.add(Gather{1}, {scores, indices}, node.dtype(scores), indices.shape()));
  const Expr weights = node.has(2) ? scores.with(node.take(wide_operand(node, 2), targets, 0)) : scores.number(1);
  Expr loss = zero_unless(counts, -picked.reshape(targets.shape()) * weights);
  const auto total = [&](Expr x) { return x.with(node.reduce(Reduce::Kind::Sum, x, range(0, node.rank(x)), false)); };
  const std::string reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none") loss = total(loss);
  if (reduction == "mean") loss = loss / total(zero_unless(counts, weights));
  return loss.cast(node.dtype(node[0]));
}

ValueId lower_cross_entropy(Lowering& node) {
  const Expr x = wide_operand(node, 0);
  const Rows rows = rows_of(x.shape(), resolve_axis(1, node.rank(x)), 2);
  const Expr scores = x.with(node.add(Softmax{rows, true}, {x}, node.dtype(x), x.shape()));
  const ValueId loss = class_loss(node, scores);
  if (node.wants(1)) node.set_output(1, scores.cast(node.dtype(node[0])));
  return loss;
}

}  // namespace

std::vector<Operator> loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, [](Lowering& node) { return class_loss(node, wide_operand(node, 0)); }},
      {"SoftmaxCrossEntropyLoss", 12, lower_cross_entropy},
  };
}

}  // namespace wg
