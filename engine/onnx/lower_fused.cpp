// What ONNX Runtime's optimiser makes of several nodes, as those nodes again. Its attentions have a file of their own.
#include "engine/onnx/expr.h"

namespace wg {
namespace {

ValueId activated(Lowering& node, ValueId id, const std::vector<double>& parameters) {
  if (!node.has("activation")) return id;
  const std::string op = node.choice("activation", {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish",
                                                    "Clip", "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"});
  const std::vector<std::string> names =
      op == "Clip" ? std::vector<std::string>{"min", "max"} : std::vector<std::string>{"alpha", "beta"};
  SourceAttributes attributes;
  for (size_t i = 0; i < std::min(names.size(), parameters.size()); ++i) attributes[names[i]] = parameters[i];
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (node.has("activation_" + name)) attributes[name] = node.real("activation_" + name, 0);
  }
  return node.expand(op, {id}, attributes);
}

ValueId lower_fused_conv(Lowering& node) {
  ValueId sums = node.expand("Conv", {node[0], node[1], node.optional(2)}, node.attributes());
  if (node.has(3)) sums = node.apply(ScalarOp::Add, {sums, node[3]});
  return activated(node, sums, node.attribute<std::vector<double>>("activation_params", std::vector<double>()));
}

ValueId lower_fused_gemm(Lowering& node) {
  return activated(node, node.expand("Gemm", {node[0], node[1], node.optional(2)}, node.attributes()), {});
}

ValueId lower_fused_matmul(Lowering& node) {
  const auto operand = [&](int64_t index, const std::string& side) {
    ValueId id = node[index];
    if (node.rank(id) < 2) return id;
    if (node.flag("transBatch" + side)) id = node.move_axis(id, 0, -2);
    return node.flag("trans" + side) ? node.move_axis(id, -1, -2) : id;
  };
  const ValueId left = operand(0, "A");
  const ValueId product = node.matmul(left, operand(1, "B"));
  const double alpha = node.real("alpha", 1);
  return alpha == 1 ? product : node.apply_number(ScalarOp::Mul, product, alpha);
}

ValueId lower_embed_layer_norm(Lowering& node) {
  const Shape shape = node.shape_of_rank(node[0], 2);
  const auto rows = [&](int64_t table, ValueId ids) { return Expr(node, node.take(node[table], ids, 0)); };
  Expr sum = rows(2, node[0]);
  sum = sum + rows(3, node.has(8) ? node[8] : positions(node, shape[1]).id);
  if (node.has(1)) sum = sum + rows(4, node[1]);
  if (node.wants(1)) {
    node.set_output(
        1, node.has(7) ? node.reduce(Reduce::Kind::Sum, node[7], {1}, false) : node.zeros(DType::I32, {shape[0]}));
  }
  if (node.wants(2)) node.set_output(2, sum);
  return node.expand("LayerNormalization", {sum, node[5], node[6]}, {{"epsilon", node.real("epsilon", 1e-12F)}});
}

ValueId lower_fused_group_norm(Lowering& node) {
  const bool moves = node.flag("channels_last", true);
  const SourceAttributes attributes{{"num_groups", node.attribute<int64_t>("groups")},
                                    {"epsilon", node.real("epsilon", 1e-5F)}};
  ValueId id = moves ? node.move_axis(node[0], -1, 1) : node[0];
  id = node.expand("GroupNormalization", {id, node[1], node[2]}, attributes);
  if (node.flag("activation")) id = node.expand("Swish", {id});
  return moves ? node.move_axis(id, 1, -1) : id;
}

}  // namespace

std::vector<Operator> fused_operators() {
  return {
      {"com.microsoft.EmbedLayerNormalization", 1, lower_embed_layer_norm},
      {"com.microsoft.FusedConv", 1, lower_fused_conv},
      {"com.microsoft.FusedGemm", 1, lower_fused_gemm},
      {"com.microsoft.FusedMatMul", 1, lower_fused_matmul},
      {"com.microsoft.GroupNorm", 1, lower_fused_group_norm},
  };
}

}  // namespace wg
