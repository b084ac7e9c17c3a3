// Attention, as the matmul, softmax and matmul that fusion makes one group of; and rotary embeddings.
#include <cmath>

#include "engine/onnx/lowering.h"

namespace wg {
namespace {

using enum ScalarOp;

// The operand as [batch, heads, tokens, size].
ValueId split_heads(Lowering& node, ValueId id, const std::string& heads_attribute) {
  const Shape shape = node.shape(id);
  if (shape.size() == 4) return id;
  if (shape.size() != 3) throw bad_input("its operand of {} has neither 3 nor 4 axes", format_shape(shape));
  const auto heads = node.attribute<int64_t>(heads_attribute);
  if (heads < 1 || shape[2] % heads != 0)
    throw bad_input("{} does not split into {} heads", format_shape(shape), heads);
  return node.transpose(node.reshape(id, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

// Back to the layout of the first operand.
ValueId merge_heads(Lowering& node, ValueId id) {
  if (node.rank(node[0]) == 4) return id;
  const Shape shape = node.shape(id);
  return node.reshape(node.transpose(id, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

// Each head is repeated for the query heads that share it.
ValueId repeated_heads(Lowering& node, ValueId id, int64_t heads) {
  const Shape shape = node.shape_of_rank(id, 4);
  if (shape[1] == heads) return id;
  if (shape[1] == 0 || heads % shape[1] != 0) throw bad_input("{} query heads cannot share {} heads", heads, shape[1]);
  id = node.broadcast(node.unsqueeze(id, 2), {shape[0], shape[1], heads / shape[1], shape[2], shape[3]});
  return node.reshape(id, {shape[0], heads, shape[2], shape[3]});
}

// Those of the past come first.
ValueId keys_or_values(Lowering& node, int64_t index, int64_t heads) {
  ValueId id = split_heads(node, node[index], "kv_num_heads");
  if (node.has(index + 3)) id = node.concat({node[index + 3], id}, 2);
  if (node.wants(index)) node.set_output(index, id);
  return repeated_heads(node, id, heads);
}

// What the mask, causality, the windows and padding add to the scores, if any of them is in use.
std::optional<ValueId> attention_bias(Lowering& node, int64_t query_count, int64_t key_count) {
  const DType dtype = node.dtype(node[0]);
  std::optional<ValueId> bias;
  const auto allow_only = [&](ValueId allowed) {
    const ValueId kept = bias ? *bias : node.scalar(dtype, 0);
    bias = node.apply(Where, {allowed, kept, node.scalar(dtype, -HUGE_VAL)});
  };
  if (node.has(3)) {
    if (node.dtype(node[3]) == DType::Bool) {
      allow_only(node[3]);
    } else {
      bias = node.cast(node[3], dtype);
    }
    const Shape shape = node.shape(*bias);
    if (shape.empty()) {
      bias = node.broadcast(*bias, {key_count});
    } else if (shape.back() < key_count) {
      // Opset 24 pads a short mask; before that, it could only be broadcast.
      if (node.opset() >= 24 || shape.back() != 1) {
        bias = node.pad(*bias, std::ssize(shape) - 1, 0, key_count - shape.back(), node.scalar(dtype, -HUGE_VAL));
      }
    }
  }

  const int64_t past = node.has(4) ? node.shape(node[4]).at(2) : 0;
  const ValueId keys = node.integers(range(0, key_count));
  const int64_t first_query = node.has(6) ? -query_count : past;
  ValueId queries = node.unsqueeze(node.integers(range(first_query, first_query + query_count)), 1);
  if (node.has(6)) {
    const ValueId lengths = node.along(node[6], 0, 4);
    queries = node.apply(Add, {queries, lengths});
    allow_only(node.apply(Less, {keys, lengths}));
  }
  const auto shifted = [&](ScalarOp op, int64_t window) {
    return node.apply_number(op, queries, static_cast<double>(std::min(window, key_count + query_count)));
  };
  const int64_t left = node.integer("left_window_size", -1);
  const int64_t right = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
  if (left >= 0) allow_only(node.apply(LessEqual, {shifted(Sub, left), keys}));
  if (right >= 0) allow_only(node.apply(LessEqual, {keys, shifted(Add, right)}));
  return bias;
}

ValueId lower_attention(Lowering& node) {
  if (node.has(4) != node.has(5) || (node.has(4) && (node.has(6) || node.rank(node[4]) != 4))) {
    throw bad_input("past keys and values have 4 axes, and come together and without nonpad_kv_seqlen");
  }
  const DType dtype = node.dtype(node[0]);
  ValueId queries = split_heads(node, node[0], "q_num_heads");
  const Shape query_shape = node.shape(queries);
  const ValueId keys = keys_or_values(node, 1, query_shape[1]);
  const ValueId values = node.cast(keys_or_values(node, 2, query_shape[1]), dtype);
  const std::optional<ValueId> bias = attention_bias(node, query_shape[2], node.shape(keys)[2]);

  const int64_t shown_stage = node.integer("qk_matmul_output_mode", 0);
  const auto stage = [&](int64_t number, ValueId id) {
    if (node.wants(3) && number == shown_stage) node.set_output(3, id);
    return id;
  };
  // Scaling first keeps the scores within the range of fp16.
  queries = node.apply_number(Mul, queries, node.real("scale", 1 / std::sqrt(static_cast<double>(query_shape[3]))));
  ValueId scores = stage(0, node.matmul(queries, node.transpose(keys, {0, 1, 3, 2})));
  const Shape shape = node.shape(scores);
  if (const double cap = node.real("softcap", 0); cap > 0) {
    scores = node.apply_number(Mul, node.apply(Tanh, {node.apply_number(Div, scores, cap)}), cap);
  }
  stage(1, scores);
  if (bias) scores = node.apply(Add, {scores, node.broadcast(*bias, shape)});
  stage(2, scores);

  const DType precision = dtype_from_onnx(node.integer("softmax_precision", onnx_code_of(dtype)));
  ValueId weights = node.cast(
      node.add(Softmax{rows_of(shape, 3, 4), false}, {node.cast(scores, precision)}, precision, shape), dtype);
  // A query that may see no key gives zeros. Causality alone always leaves it the first.
  if (bias && (node.has(3) || node.has(6) || node.integer("left_window_size", -1) >= 0)) {
    const ValueId highest = node.reduce(Reduce::Kind::Max, *bias, {node.rank(*bias) - 1}, true);
    weights = node.apply(Where, {node.apply_number(Equal, highest, -HUGE_VAL), node.scalar(dtype, 0), weights});
  }
  return merge_heads(node, node.matmul(stage(3, weights), values));
}

ValueId lower_flex_attention(Lowering& node) {
  const Shape shape = node.shape_of_rank(node[0], 4);
  const DType precision = dtype_from_onnx(node.integer("softmax_precision", onnx_code_of(node.wide_dtype(node[0]))));
  const auto heads = [&](int64_t index) { return repeated_heads(node, node.cast(node[index], precision), shape[1]); };
  const auto modified = [&](const std::string& name, ValueId id) {
    if (!node.has(name)) return id;
    const std::vector<ValueId> results = node.call_graph(name, {id}, name);
    if (results.size() != 1 || node.shape(results[0]) != node.shape(id) || node.dtype(results[0]) != precision)
      throw bad_input("its {} must give one tensor of {} {}", name, name_of(precision), format_shape(node.shape(id)));
    return results[0];
  };
  const ValueId queries =
      node.apply_number(Mul, heads(0), node.real("scale", 1 / std::sqrt(static_cast<double>(shape[3]))));
  const ValueId scores = modified("score_mod", node.matmul(queries, node.transpose(heads(1), {0, 1, 3, 2})));
  const ValueId weights = modified(
      "prob_mod", node.add(Softmax{rows_of(node.shape(scores), 3, 4), false}, {scores}, precision, node.shape(scores)));
  return node.cast(node.matmul(weights, heads(2)), node.dtype(node[0]));
}

ValueId lower_rotary_embedding(Lowering& node) {
  const ValueId heads = split_heads(node, node[0], "num_heads");
  Shape shape = node.shape(heads);
  const int64_t size = shape[3];
  const int64_t rotated = node.flag("rotary_embedding_dim") ? node.attribute<int64_t>("rotary_embedding_dim") : size;
  if (rotated < 0 || rotated > size || rotated % 2 != 0)
    throw bad_input("it cannot rotate {} of {} elements", rotated, size);
  const int64_t half = shape[3] = rotated / 2;
  const auto table = [&](int64_t index) {
    const ValueId rows = node.has(3) ? node.take(node[index], node[3], 0) : node[index];
    return node.broadcast(node.unsqueeze(rows, 1), shape);
  };
  const ValueId cosines = table(1);
  const ValueId sines = table(2);
  const bool interleaved = node.flag("interleaved");
  const int64_t step = interleaved ? 2 : 1;
  const ValueId x = node.slice(heads, 3, 0, half, step);
  const ValueId y = node.slice(heads, 3, interleaved ? 1 : half, half, step);
  const int64_t pair_axis = interleaved ? 4 : 3;
  const auto mix = [&](ValueId of_x, ScalarOp op, ValueId of_y) {
    return node.unsqueeze(node.apply(op, {node.apply(Mul, {x, of_x}), node.apply(Mul, {y, of_y})}), pair_axis);
  };
  shape[3] = rotated;
  const ValueId turned =
      node.reshape(node.concat({mix(cosines, Sub, sines), mix(sines, Add, cosines)}, pair_axis), shape);
  return merge_heads(node, node.concat({turned, node.slice(heads, 3, rotated, size - rotated)}, 3));
}

}  // namespace

std::vector<Operator> attention_operators() {
  return {{"Attention", 23, lower_attention},
          {"RotaryEmbedding", 23, lower_rotary_embedding},
          {"ai.onnx.preview.FlexAttention", 1, lower_flex_attention}};
}

}  // namespace wg
