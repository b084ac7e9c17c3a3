#include "engine/plan/layout.h"

#include <algorithm>

#include "engine/plan/rewrites.h"
#include "engine/plan/vector_fusion.h"

namespace wg {
namespace {

constexpr int64_t kPiece = 8;  // fp16 values in 16 bytes

bool is_member(const Group& group, ValueId id) { return std::ranges::binary_search(group.members, id); }

bool is_one_page(const Plan& plan, ValueId id, const Limits& limits) {
  const auto stored = plan.stored.find(id);
  return stored != plan.stored.end() && limits.pages(size_in_bytes(stored->second.dtype, plan.graph[id].count())) == 1;
}

int64_t offset_in_memory(const Plan& plan, const Group& group, ValueId id, int64_t flat) {
  const Graph& graph = plan.graph;
  for (; is_member(group, id) && (graph[id].is<View>() || graph[id].is<Elementwise>());
       id = step_towards_storage(graph, id)) {
    const auto* view = graph[id].as<View>();
    if (view == nullptr) continue;
    const Shape place = unravel(flat, graph[id].shape);
    flat = view->offset;
    for (size_t axis = 0; axis < place.size(); ++axis) flat += place[axis] * view->strides[axis];
  }
  const auto stored = plan.stored.find(id);
  if (stored == plan.stored.end() || !stored->second.moved) return flat;
  const Rows& rows = *stored->second.moved;
  return (flat / (rows.length * rows.inner) * rows.inner + flat % rows.inner) * rows.length +
         flat / rows.inner % rows.length;
}

// Whether the value is the softmax's result, or a choice between that and a small number.
bool is_probability(const Graph& graph, const Group& group, ValueId id) {
  if (id == group.softmax) return true;
  if (const auto number = uniform_value(graph, id)) return std::abs(*number) <= 1;
  const Value& value = graph[id];
  if (!is_member(group, id)) return false;
  if (value.is(ScalarOp::Where))
    return is_probability(graph, group, value.inputs[1]) && is_probability(graph, group, value.inputs[2]);
  return (value.is<View>() || value.is(ScalarOp::Cast)) && is_probability(graph, group, value.inputs[0]);
}

// The order that makes a weight's summed axis contiguous, where it is a plain [..., k, n].
std::optional<Rows> summed_axis_last(const Plan& plan, const Group& group, const Value& matmul) {
  const ValueId operand = matmul.inputs[1];
  const Value& weight = plan.graph[stored_under(plan, group, operand)];
  const auto [batch, m, n, k] = matmul_sizes(plan.graph, matmul);
  const int64_t rank = std::ssize(matmul.shape);
  if (!weight.is<Constant>() || n == 1 || weight.count() % (k * n) != 0 ||
      step_along(plan, group, operand, rank - 1) != 1 || step_along(plan, group, operand, rank - 2) != n)
    return std::nullopt;
  return Rows{weight.count() / (k * n), k, n};
}

class Chooser {
 public:
  Chooser(Plan& plan, const Limits& limits, bool has_matrix_units) : plan_(plan), graph_(plan.graph), limits_(limits) {
    for (const Group& group : plan.groups) {
      writers_[group.output] = &group;
      for (const ValueId input : group.inputs) readers_[input].push_back(&group);
      if (group.kind == "matmul" || group.kind == "conv")
        methods_[&group] = method_of(plan, group, limits, has_matrix_units);
    }
  }

  void run() {
    for (const Group& group : plan_.groups) {
      if (is_fp16_conv(group)) {
        move_conv(group);
      } else if (methods_[&group] != Method::General) {
        ask_for_order(group, group.anchor);
        if (const ValueId twin = twin_in(graph_, group); twin != kNoValue) ask_for_order(group, twin);
      }
    }
    // The steps of a loop or of a decoder share their weights.
    for (const auto& [id, orders] : asked_orders_) {
      if (std::ranges::count(orders, orders[0]) == std::ssize(readers_[id])) move(id, orders[0]);
    }
  }

 private:
  bool is_fp16_conv(const Group& group) { return group.kind == "conv" && methods_[&group] == Method::Fp16; }
  // Whether its kernel goes through memory in order when channels are last.
  bool suits_channels_last(const Group& group) {
    return group.anchor == kNoValue || graph_[group.anchor].is<Reduce>() || is_fp16_conv(group);
  }

  void move(ValueId id, const Rows& rows) {
    Stored& stored = plan_.stored.at(id);
    if (!stored.moved && rows.length > 1 && rows.inner > 1 && rows.count() * rows.length == graph_[id].count() &&
        is_one_page(plan_, id, limits_) && std::ranges::count(graph_.outputs, id) == 0)
      stored.moved = rows;
  }

  void move_weight(ValueId id, const Rows& rows) {
    if (graph_[id].is<Constant>() && readers_[id].size() == 1) move(id, rows);
  }

  void ask_for_order(const Group& group, ValueId matmul) {
    if (const std::optional<Rows> rows = summed_axis_last(plan_, group, graph_[matmul]))
      asked_orders_[stored_under(plan_, group, graph_[matmul].inputs[1])].push_back(*rows);
  }

  void move_conv(const Group& group) {
    const Value& conv = graph_[group.anchor];
    const auto channels_of = [&](ValueId id) { return rows_of(graph_[id].shape, 1, 2); };
    move_weight(stored_under(plan_, group, conv.inputs[1]), channels_of(conv.inputs[1]));
    const ValueId input = stored_under(plan_, group, conv.inputs[0]);
    const Rows read = channels_of(conv.inputs[0]);
    if (writers_.contains(input) && suits_channels_last(*writers_[input]) && read.length % kPiece == 0 &&
        step_along(plan_, group, conv.inputs[0], 1) == read.inner)
      move(input, read);
    if (conv.shape[1] % kPiece == 0 &&
        std::ranges::all_of(readers_[group.output], [&](const Group* reader) { return suits_channels_last(*reader); }))
      move(group.output, channels_of(group.anchor));
  }

  Plan& plan_;
  const Graph& graph_;
  const Limits& limits_;
  std::map<ValueId, const Group*> writers_;
  std::map<ValueId, std::vector<const Group*>> readers_;
  std::map<const Group*, Method> methods_;
  std::map<ValueId, std::vector<Rows>> asked_orders_;  // by weight
};

}  // namespace

ValueId step_towards_storage(const Graph& graph, ValueId id) {
  const Value& value = graph[id];
  return value.is(ScalarOp::Mul) && uniform_value(graph, value.inputs[0]) ? value.inputs[1] : value.inputs[0];
}

ValueId stored_under(const Plan& plan, const Group& group, ValueId operand) {
  const Graph& graph = plan.graph;
  while (is_member(group, operand) && (graph[operand].is<View>() || graph[operand].is<Elementwise>()))
    operand = step_towards_storage(graph, operand);
  return operand;
}

int64_t step_along(const Plan& plan, const Group& group, ValueId operand, int64_t axis) {
  const Shape& shape = plan.graph[operand].shape;
  if (shape[axis] <= 1 || plan.graph[operand].count() == 0) return 0;
  return offset_in_memory(plan, group, operand, strides_of(shape)[axis]) - offset_in_memory(plan, group, operand, 0);
}

std::optional<Fp16Operand> as_unit_operand(const Plan& plan, const Group& group, ValueId operand) {
  const Graph& graph = plan.graph;
  double factor = 1;
  for (; is_member(group, operand); operand = step_towards_storage(graph, operand)) {
    const Value& value = graph[operand];
    if (value.is(ScalarOp::Mul)) {
      factor *= uniform_value(graph, value.inputs[value.inputs[0] == step_towards_storage(graph, operand) ? 1 : 0])
                    .value_or(0);
    } else if (!value.is<View>() && !(value.is(ScalarOp::Cast) && value.dtype == DType::F32)) {
      return std::nullopt;
    }
  }
  const auto stored = plan.stored.find(operand);
  // A factor is applied to the sum instead, which must not overflow where the terms would not.
  const bool is_moderate = std::abs(factor) > 0x1p-20 && std::abs(factor) < 0x1p20;
  if (stored == plan.stored.end() || std::ranges::count(plan.unit_dtypes, stored->second.dtype) == 0 ||
      is_literal(graph[operand]) || !is_moderate)
    return std::nullopt;
  return Fp16Operand{operand, factor};
}

std::optional<Fp16Operand> as_fp16(const Plan& plan, const Group& group, ValueId operand) {
  const std::optional<Fp16Operand> found = as_unit_operand(plan, group, operand);
  return found && plan.stored.at(found->stored).dtype == DType::F16 ? found : std::nullopt;
}

Method method_of(const Plan& plan, const Group& group, const Limits& limits, bool has_matrix_units) {
  const Graph& graph = plan.graph;
  const Value& matmul = graph[group.anchor];
  const auto [batch, m, n, k] = matmul_sizes(graph, matmul);
  const auto unit_dtype = [&](ValueId operand) -> std::optional<DType> {
    const std::optional<Fp16Operand> found = as_unit_operand(plan, group, operand);
    if (!has_matrix_units || !found || !is_one_page(plan, found->stored, limits)) return std::nullopt;
    return plan.stored.at(found->stored).dtype;
  };
  const std::optional<DType> right = unit_dtype(matmul.inputs[1]);
  const auto is_fp16 = [&](ValueId operand) { return right && right != DType::F32 && unit_dtype(operand) == right; };
  if (!is_float(matmul.dtype) || matmul.dtype == DType::F64 || batch * m * n * k < kLeastWork ||
      k > limits.loop_iterations / 8)
    return Method::General;
  if (group.softmax != kNoValue) {
    const std::vector<ValueId>& scored = graph[group.scores].inputs;
    const int64_t head = std::max(n, graph[scored[0]].shape.back());
    return m >= 4 && head <= 128 && k * head <= limits.loop_iterations && is_fp16(scored[0]) && is_fp16(scored[1]) &&
                   is_fp16(matmul.inputs[1]) && is_probability(graph, group, matmul.inputs[0])
               ? Method::Fp16
               : Method::General;
  }
  const auto* conv = matmul.as<Conv>();
  if (conv == nullptr && m < 4) {
    const bool is_along_k = step_along(plan, group, matmul.inputs[1], std::ssize(matmul.shape) - 2) == 1;
    const bool is_merged = norm_in(graph, group) != kNoValue || twin_in(graph, group) != kNoValue;
    return is_vector_matmul(graph, matmul, limits) && (is_along_k || is_merged || summed_axis_last(plan, group, matmul))
               ? Method::Vector
               : Method::General;
  }
  const bool fills_tiles =
      std::min(m, n) >= 4 && k >= kPiece && (conv == nullptr || (!conv->transposed && m >= kPiece));
  if (fills_tiles && conv == nullptr && right == DType::F32 && unit_dtype(matmul.inputs[0]) == right)
    return Method::Tf32;
  return fills_tiles && is_fp16(matmul.inputs[0]) && is_fp16(matmul.inputs[1]) ? Method::Fp16 : Method::General;
}

void choose_layouts(Plan& plan, const Limits& limits, bool has_matrix_units) {
  Chooser(plan, limits, has_matrix_units).run();
}

}  // namespace wg
