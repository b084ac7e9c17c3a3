// Finds the norms and GELUs that exporters spell out as many small operators.
#include <algorithm>
#include <cmath>
#include <set>

#include "engine/plan/rewrites.h"
#include "engine/reference/reference.h"

namespace wg {
namespace {

// Replaces a value with one primitive on `source`, which stands for all the nodes between the two.
void replace(Graph& graph, ValueId id, Primitive primitive, ValueId source, const std::vector<bool>& unfused_nodes) {
  std::set<NodeId> nodes;
  std::set<ValueId> seen{source, under_reshapes(graph, source)};
  for (std::vector<ValueId> open{id}; !open.empty();) {
    const ValueId next = open.back();
    open.pop_back();
    if (!seen.insert(next).second || uniform_value(graph, next)) continue;
    nodes.insert(graph[next].nodes.begin(), graph[next].nodes.end());
    open.insert(open.end(), graph[next].inputs.begin(), graph[next].inputs.end());
  }
  if (std::ranges::any_of(nodes, [&](NodeId node) { return unfused_nodes[node]; })) return;
  Value& value = graph.values[id];
  value.primitive = std::move(primitive);
  value.inputs = {source};
  value.nodes.assign(nodes.begin(), nodes.end());
}

// Each method takes kNoValue for an answer and hands it on, so that a pattern reads as a chain of calls.
class NormMatcher {
 public:
  explicit NormMatcher(const Graph& graph) : graph_(graph) {}

  // x / sqrt(mean(x^2) + epsilon), where x may itself be y - mean(y).
  std::optional<std::pair<Normalize, ValueId>> match(const Value& value) {
    for (const int side : {0, 1}) {
      const bool divides = value.is(ScalarOp::Div) && side == 0;
      if (!divides && !value.is(ScalarOp::Mul)) continue;
      const ValueId x = value.inputs[side];
      const ValueId factor = under_views(graph_, value.inputs[1 - side]);
      double epsilon = 0;
      const ValueId variance =
          beside_scalar(divides ? operand(factor, ScalarOp::Sqrt) : under_inverse_root(factor), ScalarOp::Add, epsilon);
      const ValueId squared = under_square(under_mean(variance));
      if (squared == kNoValue || !spreads_rows(value.inputs[1 - side])) continue;
      const Rows rows = rows_;
      const ValueId centred = under_centring(x);
      if (centred != kNoValue && rows_ == rows && centred == under_centring(squared) && rows_ == rows) {
        return {{{rows, true, epsilon}, centred}};
      }
      if (same(x, squared)) return {{{rows, false, epsilon}, under_reshapes(graph_, x)}};
    }
    return std::nullopt;
  }

 private:
  const Value* find(ValueId id, ScalarOp op) const {
    const Value* value = id == kNoValue ? nullptr : &graph_[under_reshapes(graph_, id)];
    return value != nullptr && value->is(op) ? value : nullptr;
  }

  bool same(ValueId a, ValueId b) const {
    return a != kNoValue && b != kNoValue && under_reshapes(graph_, a) == under_reshapes(graph_, b);
  }

  ValueId operand(ValueId id, ScalarOp op) const {
    const Value* value = find(id, op);
    return value == nullptr ? kNoValue : value->inputs[0];
  }

  // The x of `x op scalar`, or of `scalar op x` where the order does not matter.
  ValueId beside_scalar(ValueId id, ScalarOp op, double& scalar) const {
    const Value* value = find(id, op);
    for (int side = 0; value != nullptr && side < (op == ScalarOp::Add || op == ScalarOp::Mul ? 2 : 1); ++side) {
      if (const auto found = uniform_value(graph_, value->inputs[1 - side])) {
        scalar = *found;
        return value->inputs[side];
      }
    }
    return kNoValue;
  }

  ValueId beside(ValueId id, ScalarOp op, double wanted) const {
    double scalar = 0;
    const ValueId other = beside_scalar(id, op, scalar);
    return scalar == wanted ? other : kNoValue;
  }

  ValueId under_inverse_root(ValueId id) const {
    const Value* quotient = find(id, ScalarOp::Div);
    if (quotient != nullptr && uniform_value(graph_, quotient->inputs[0]) == 1)
      return operand(quotient->inputs[1], ScalarOp::Sqrt);
    return std::max(operand(operand(id, ScalarOp::Reciprocal), ScalarOp::Sqrt), beside(id, ScalarOp::Pow, -0.5));
  }

  ValueId under_square(ValueId id) const {
    const Value* product = find(id, ScalarOp::Mul);
    return product != nullptr && same(product->inputs[0], product->inputs[1]) ? product->inputs[0]
                                                                              : beside(id, ScalarOp::Pow, 2);
  }

  // Also notes the rows that the mean is over.
  ValueId under_mean(ValueId id) {
    double divisor = 0;
    const ValueId sum = beside_scalar(id, ScalarOp::Div, divisor);
    if (sum == kNoValue) return kNoValue;
    const Value& value = graph_[under_reshapes(graph_, sum)];
    const auto* reduce = value.as<Reduce>();
    if (reduce == nullptr || reduce->kind != Reduce::Kind::Sum || static_cast<double>(reduce->rows.length) != divisor)
      return kNoValue;
    rows_ = reduce->rows;
    return value.inputs[0];
  }

  ValueId under_centring(ValueId id) {
    const Value* difference = find(id, ScalarOp::Sub);
    if (difference == nullptr) return kNoValue;
    const ValueId averaged = under_mean(under_views(graph_, difference->inputs[1]));
    return same(averaged, difference->inputs[0]) && spreads_rows(difference->inputs[1])
               ? under_reshapes(graph_, averaged)
               : kNoValue;
  }

  // Whether the value repeats one number for each of the noted rows along that row.
  bool spreads_rows(ValueId id) const {
    const Value& value = graph_[id];
    const auto* view = value.as<View>();
    if (view == nullptr || view->offset != 0 || value.count() != rows_.count() * rows_.length) return false;
    if (under_reshapes(graph_, value.inputs[0]) != under_views(graph_, id)) return false;
    const Shape steps = strides_of(value.shape);
    for (size_t axis = 0; axis < steps.size(); ++axis) {
      const int64_t last = steps[axis] * (value.shape[axis] - 1);
      const int64_t row = last / (rows_.length * rows_.inner) * rows_.inner + last % rows_.inner;
      if (view->strides[axis] * (value.shape[axis] - 1) != row) return false;
    }
    return true;
  }

  const Graph& graph_;
  Rows rows_;
};

// A formula of one tensor and scalars, as a graph over the probe points.
class Formula {
 public:
  Formula(const Graph& graph, ValueId source) : graph_(graph), source_(source) {}

  // Exporters order GELU's factors in every way, so it is known by its values. Only smooth operators are let in, for
  // which agreement at these points leaves no room for a difference between them.
  std::optional<ScalarOp> identify(ValueId id) {
    const Tensor points = tensor_from_reals(DType::F64, {10}, {-3, -2, -1.3, -0.6, -0.1, 0.2, 0.9, 1.7, 2.8, 40});
    x_ = builder_.input("x", DType::F32, points.shape);
    const ValueId copied = copy(id);
    if (copied == kNoValue) return std::nullopt;
    for (const ScalarOp op : {ScalarOp::Gelu, ScalarOp::GeluTanh}) {
      const ValueId gelu = builder_.apply(op, {x_});
      const std::vector<Tensor> results = evaluate(probe_, {{x_, points}}, {copied, gelu});
      if (relative_l2_error(results[0], results[1]) < 1e-7) return op;
    }
    return std::nullopt;
  }

 private:
  ValueId copy(ValueId id) {
    if (id == source_) return x_;
    if (const auto scalar = uniform_value(graph_, id)) return builder_.scalar(DType::F32, *scalar);
    const Value& value = graph_[id];
    using enum ScalarOp;
    const bool smooth =
        value.is(Add) || value.is(Mul) || value.is(Div) || value.is(Pow) || value.is(Erf) || value.is(Tanh);
    if (!smooth || ++size_ > 12) return kNoValue;
    std::vector<ValueId> operands;
    for (const ValueId input : value.inputs) {
      if (operands.emplace_back(copy(input)) == kNoValue) return kNoValue;
    }
    return builder_.apply(value.as<Elementwise>()->op, operands);
  }

  const Graph& graph_;
  ValueId source_;
  Graph probe_;
  Builder builder_{probe_};
  ValueId x_ = kNoValue;
  int size_ = 0;
};

}  // namespace

void recognise_norms(Graph& graph, const std::vector<bool>& unfused_nodes) {
  NormMatcher matcher(graph);
  for (ValueId id = graph.size(); id-- > 0;) {
    if (!is_float(graph[id].dtype) || graph[id].dtype == DType::F64) continue;
    if (const auto found = matcher.match(graph[id])) replace(graph, id, found->first, found->second, unfused_nodes);
  }
}

void recognise_gelus(Graph& graph, const std::vector<bool>& unfused_nodes) {
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (!graph[id].is(ScalarOp::Mul) || !is_float(graph[id].dtype) || graph[id].dtype == DType::F64) continue;
    // x is a factor of the product, or of a product inside it.
    std::vector<ValueId> factors = graph[id].inputs;
    for (const ValueId input : graph[id].inputs) {
      if (graph[input].is(ScalarOp::Mul))
        factors.insert(factors.end(), graph[input].inputs.begin(), graph[input].inputs.end());
    }
    for (const ValueId factor : factors) {
      if (const auto op = Formula(graph, factor).identify(id)) {
        replace(graph, id, Elementwise{*op}, factor, unfused_nodes);
        break;
      }
    }
  }
}

}  // namespace wg
