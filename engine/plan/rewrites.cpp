#include "engine/plan/rewrites.h"

#include <algorithm>
#include <tuple>

#include "engine/reference/reference.h"
#include "engine/tensor/stats.h"

namespace wg {
namespace {

// Folding may make a constant this large from small ones; past it, recomputing is cheaper than storing.
constexpr int64_t kLargestGrownConstant = int64_t{1} << 22;

// An integer matmul reads its weight's codes as they are stored.
bool widens_integer_weight(const Graph& graph, const Value& value) {
  constexpr int64_t kLeastCount = 1024;
  return value.is(ScalarOp::Cast) && value.dtype == DType::I32 && bits_of(graph[value.inputs[0]].dtype) <= 8 &&
         value.shape.size() > 1 && value.count() >= kLeastCount;
}

bool is_foldable(const Graph& graph, const Value& value) {
  if (value.inputs.empty() || value.is<View>()) return false;
  if (value.is(ScalarOp::Dequantize) && value.shape.size() > 1) return false;
  if (widens_integer_weight(graph, value)) return false;
  int64_t source_count = 0;
  for (const ValueId input : value.inputs) {
    const Value& source = graph[under_views(graph, input)];
    if (!source.is<Constant>()) return false;
    source_count += source.count();
  }
  return value.count() <= std::max(source_count, kLargestGrownConstant);
}

bool is_finite(const Tensor& tensor) {
  const TensorStats stats = compute_stats(tensor);
  return stats.nan_count + stats.inf_count == 0;
}

// A matmul's sum, as the sum of matmuls over slices of the given axes of its two operands.
ValueId sum_of_slices(Builder& builder, const Value& value, int64_t left_axis, int64_t right_axis, int64_t parts) {
  const int64_t length = builder.shape(value.inputs[0])[left_axis];
  const int64_t step = divide_up(length, parts);
  ValueId sum = kNoValue;
  for (int64_t start = 0; start < length; start += step) {
    const int64_t count = std::min(step, length - start);
    const ValueId left = builder.slice(value.inputs[0], left_axis, start, count);
    const ValueId right = builder.slice(value.inputs[1], right_axis, start, count);
    const ValueId part = builder.add(value.primitive, {left, right}, value.dtype, value.shape);
    sum = sum == kNoValue ? part : builder.apply(ScalarOp::Add, {sum, part});
  }
  return sum;
}

// These two work along the middle axis of three.
ValueId spelled_softmax(Builder& builder, ValueId x, bool log) {
  using enum ScalarOp;
  const ValueId shifted = builder.apply(Sub, {x, builder.reduce(Reduce::Kind::Max, x, {1}, true)});
  const ValueId terms = builder.apply(Exp, {shifted});
  const auto sum = [&](ValueId id) { return builder.reduce(Reduce::Kind::Sum, id, {1}, true); };
  if (!log) return builder.apply(Div, {terms, sum(terms)});
  // The highest element's term, 1, is kept out of the sum, where it would round the small ones away.
  const DType dtype = builder.dtype(x);
  const ValueId ties = builder.cast(builder.apply(Equal, {shifted, builder.scalar(dtype, 0)}), dtype);
  const ValueId other_ties = builder.apply(Sub, {sum(ties), builder.scalar(dtype, 1)});
  const ValueId rest = builder.apply(Add, {other_ties, sum(builder.apply(Sub, {terms, ties}))});
  return builder.apply(Sub, {shifted, builder.apply(Log1p, {rest})});
}

ValueId spelled_norm(Builder& builder, ValueId x, const Normalize& norm) {
  using enum ScalarOp;
  const ValueId length = builder.scalar(builder.dtype(x), static_cast<double>(norm.rows.length));
  const ValueId epsilon = builder.scalar(builder.dtype(x), norm.epsilon);
  const auto mean = [&](ValueId id) {
    return builder.apply(Div, {builder.reduce(Reduce::Kind::Sum, id, {1}, true), length});
  };
  if (norm.centre) x = builder.apply(Sub, {x, mean(x)});
  const ValueId variance = mean(builder.apply(Mul, {x, x}));
  return builder.apply(Div, {x, builder.apply(Sqrt, {builder.apply(Add, {variance, epsilon})})});
}

void renumber(std::vector<ValueId>& ids, const std::vector<ValueId>& new_ids) {
  for (ValueId& id : ids) id = new_ids[id];
}

}  // namespace

Graph rebuild(const Graph& graph, const Rule& rule) {
  Graph rebuilt{.nodes = graph.nodes, .inputs = graph.inputs, .outputs = graph.outputs};
  Builder builder(rebuilt);
  std::vector<ValueId> new_ids;
  for (Value value : graph.values) {
    renumber(value.inputs, new_ids);
    builder.set_nodes(value.nodes);
    if (const std::optional<ValueId> replacement = rule(builder, rebuilt, value)) {
      rebuilt.values[*replacement].name = value.name;
      new_ids.push_back(*replacement);
    } else {
      new_ids.push_back(rebuilt.size());
      rebuilt.values.push_back(std::move(value));
    }
  }
  renumber(rebuilt.inputs, new_ids);
  renumber(rebuilt.outputs, new_ids);
  return rebuilt;
}

std::vector<bool> live_values(const Graph& graph) {
  std::vector<bool> live(graph.size());
  for (const ValueId id : graph.outputs) live[id] = true;
  for (ValueId id = graph.size(); id-- > 0;) {
    if (!live[id]) continue;
    for (const ValueId input : graph[id].inputs) live[input] = true;
  }
  return live;
}

ValueId under_views(const Graph& graph, ValueId id) {
  while (graph[id].is<View>()) id = graph[id].inputs[0];
  return id;
}

ValueId under_reshapes(const Graph& graph, ValueId id) {
  while (is_reshape(graph, graph[id])) id = graph[id].inputs[0];
  return id;
}

std::optional<double> uniform_value(const Graph& graph, ValueId id) {
  const auto* constant = graph[under_views(graph, id)].as<Constant>();
  if (constant == nullptr || constant->tensor.count() != 1) return std::nullopt;
  return constant->tensor.real(0);
}

Graph remove_dead_values(const Graph& graph) {
  const std::vector<bool> live = live_values(graph);
  Graph kept{.nodes = graph.nodes, .inputs = graph.inputs, .outputs = graph.outputs};
  std::vector<ValueId> new_ids(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (!live[id] && !graph[id].is<Input>()) continue;
    new_ids[id] = kept.size();
    renumber(kept.values.emplace_back(graph[id]).inputs, new_ids);
  }
  renumber(kept.inputs, new_ids);
  renumber(kept.outputs, new_ids);
  return kept;
}

Graph share_weights(const Graph& graph) {
  Graph shared = graph;
  std::map<std::tuple<const std::byte*, DType, Shape>, ValueId> firsts;
  std::vector<ValueId> new_ids;
  for (Value& value : shared.values) {
    renumber(value.inputs, new_ids);
    auto id = static_cast<ValueId>(new_ids.size());
    if (const auto* constant = value.as<Constant>(); constant != nullptr && !is_literal(value))
      id = firsts.try_emplace({constant->tensor.bytes.span.data(), value.dtype, value.shape}, id).first->second;
    new_ids.push_back(id);
  }
  return shared;
}

Graph fold_constants(const Graph& graph, const Progress& progress) {
  Graph folded = graph;
  // The steps inside the current node, before they are rounded to a narrow type: only the node's result is rounded.
  TensorMap unrounded;
  for (ValueId id = 0; id < folded.size(); ++id) {
    Value& value = folded.values[id];
    if (value.is<Input>()) continue;
    if (value.count() == 0) {
      value.primitive = Constant{tensor_from_bytes(value.dtype, value.shape, {})};
    } else if (is_foldable(folded, value)) {
      progress("Folding constants", id, folded.size());
      if (!unrounded.empty() && folded[unrounded.begin()->first].nodes != value.nodes) unrounded.clear();
      const Tensor exact = evaluate(folded, unrounded, {id})[0];
      const Tensor result = convert(exact, value.dtype);
      // A node that makes a NaN or an Inf is left to run, so that it can be named.
      const auto is_source = [&](ValueId input) {
        return !is_finite(folded[under_views(folded, input)].as<Constant>()->tensor);
      };
      if (!is_finite(result) && std::ranges::none_of(value.inputs, is_source)) continue;
      if (value.name.empty() && is_narrow_float(value.dtype)) unrounded[id] = exact;
      value.primitive = Constant{result};
    } else {
      continue;
    }
    value.inputs.clear();
  }
  return folded;
}

Graph spell_out_f64_rows(const Graph& graph) {
  return rebuild(graph, [](Builder& builder, const Graph&, const Value& value) -> std::optional<ValueId> {
    if (value.dtype != DType::F64 || !(value.is<Softmax>() || value.is<Normalize>())) return std::nullopt;
    const Rows rows = value.is<Softmax>() ? value.as<Softmax>()->rows : value.as<Normalize>()->rows;
    const ValueId x = builder.reshape(value.inputs[0], {rows.outer, rows.length, rows.inner});
    const ValueId result = value.is<Softmax>() ? spelled_softmax(builder, x, value.as<Softmax>()->log)
                                               : spelled_norm(builder, x, *value.as<Normalize>());
    return builder.reshape(result, value.shape);
  });
}

Graph split_wide_concats(const Graph& graph, const Limits& limits) {
  const auto width = static_cast<size_t>(std::clamp<int64_t>(limits.bindings / 2, 2, 16));
  return rebuild(graph, [&](Builder& builder, const Graph&, const Value& value) -> std::optional<ValueId> {
    if (!value.is<Concat>() || value.inputs.size() <= width) return std::nullopt;
    const int64_t axis = value.as<Concat>()->axis;
    std::vector<ValueId> parts = value.inputs;
    while (parts.size() > width) {
      std::vector<ValueId> joined;
      for (size_t first = 0; first < parts.size(); first += width) {
        const auto some = std::span(parts).subspan(first, std::min(width, parts.size() - first));
        joined.push_back(builder.concat({some.begin(), some.end()}, axis));
      }
      parts = std::move(joined);
    }
    return builder.add(value.primitive, parts, value.dtype, value.shape);
  });
}

Graph split_long_matmuls(const Graph& graph, const Limits& limits) {
  return rebuild(graph, [&](Builder& builder, const Graph& rebuilt, const Value& value) -> std::optional<ValueId> {
    const auto* conv = value.as<Conv>();
    if (!value.is<MatMul>() && (conv == nullptr || conv->groups > 1)) return std::nullopt;
    const int64_t parts = divide_up(matmul_sizes(rebuilt, value).k, limits.loop_iterations / 2);
    if (parts <= 1) return std::nullopt;
    const int64_t rank = std::ssize(value.shape);
    return conv == nullptr ? sum_of_slices(builder, value, rank - 1, rank - 2, parts)
                           : sum_of_slices(builder, value, 1, conv->transposed ? 0 : 1, parts);
  });
}

}  // namespace wg
