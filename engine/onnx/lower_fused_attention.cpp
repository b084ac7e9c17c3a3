// ONNX Runtime's attentions and rotary embedding, in terms of ONNX's own. Heads are [batch, heads, tokens, size].
#include <cmath>
#include <utility>

#include "engine/onnx/expr.h"

namespace wg {
namespace {

ValueId as_heads(Lowering& node, ValueId id, int64_t heads) {
  const Shape shape = node.shape_of_rank(id, 3);
  if (heads < 1 || shape[2] % heads != 0)
    throw bad_input("{} does not split into {} heads", format_shape(shape), heads);
  return node.move_axis(node.reshape(id, {shape[0], shape[1], heads, shape[2] / heads}), 2, 1);
}

// Gives [batch, tokens, heads * size]. The bias is added to the scores.
ValueId attend(Lowering& node, ValueId queries, ValueId keys, ValueId values, ValueId bias) {
  SourceAttributes attributes{{"softcap", node.real("softcap", 0)}};
  if (node.real("scale", 0) != 0) attributes["scale"] = node.real("scale", 0);
  const ValueId heads = node.expand("Attention", {queries, keys, values, bias}, attributes);
  const Shape shape = node.shape(heads);
  return node.reshape(node.move_axis(heads, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
}

ValueId hidden_unless(Expr is_seen, ValueId bias, DType dtype) {
  Lowering& node = *is_seen.node;
  const ValueId kept = bias == Lowering::kAbsent ? node.scalar(dtype, 0) : bias;
  return where(is_seen, kept, node.scalar(dtype, -HUGE_VAL));
}

// A mask is each sequence's length, those and then the starts, or a flag for each key.
Expr unmasked_keys(Lowering& node, ValueId mask, int64_t batch, int64_t query_count, int64_t key_count) {
  const Shape shape = node.shape(mask);
  if (shape.size() == 4) mask = node.slice(node.slice(mask, 2, key_count - query_count, query_count), 3, 0, key_count);
  if (shape.size() > 1) {
    Expr flags = 0.0 < Expr(node, mask);
    while (node.rank(flags) < 4) flags = flags.unsqueeze(1);
    return flags;
  }
  const Expr keys = positions(node, key_count);
  const auto limits = [&](int64_t first) {
    return keys.with(node.along(node.slice(mask, 0, first, batch), 0, 4)).cast(DType::I64);
  };
  const Expr before_end = keys < limits(0);
  return shape == Shape{2 * batch} ? before_end & (limits(batch) <= keys) : before_end;
}

// For Attention and MultiHeadAttention, whose keys and values include the past ones.
ValueId attend_masked(Lowering& node, ValueId queries, ValueId keys, ValueId values, ValueId mask, ValueId bias) {
  const DType dtype = node.dtype(queries);
  const Shape shape = node.shape(queries);
  const int64_t key_count = node.shape_of_rank(keys, 4)[2];
  if (mask != Lowering::kAbsent) {
    const Expr is_seen = unmasked_keys(node, mask, shape[0], shape[2], key_count);
    const ValueId zero = node.scalar(dtype, 0);
    const Expr filter = where(is_seen, zero, node.scalar(dtype, node.real("mask_filter_value", -10000)));
    bias = bias == Lowering::kAbsent ? filter : filter + filter.with(bias);
  }
  if (node.flag("unidirectional")) {
    const Expr last_seen = positions(node, shape[2]).unsqueeze(1) + (key_count - shape[2]);
    bias = hidden_unless(positions(node, key_count) <= last_seen, bias, dtype);
  }
  return attend(node, queries, keys, values, bias);
}

// From the queries, keys and values side by side.
ValueId attend_projected(Lowering& node, ValueId projected, ValueId mask, ValueId past, ValueId bias) {
  const auto sizes = node.attribute<Shape>("qkv_hidden_sizes", Shape(3, node.shape_of_rank(projected, 3)[2] / 3));
  if (sizes.size() != 3) throw bad_input("the attribute 'qkv_hidden_sizes' needs 3 values");
  std::vector<ValueId> parts = node.split(projected, 2, sizes);
  for (ValueId& part : parts) part = as_heads(node, part, node.attribute<int64_t>("num_heads"));
  for (int64_t i = 0; past != Lowering::kAbsent && i < 2; ++i)
    parts[1 + i] = node.concat({node.select(past, 0, i), parts[1 + i]}, 2);
  if (node.wants(1)) node.set_output(1, node.stack({parts[1], parts[2]}, 0));
  return attend_masked(node, parts[0], parts[1], parts[2], mask, bias);
}

ValueId lower_projecting_attention(Lowering& node) {
  ValueId projected = node.matmul(node[0], node[1]);
  if (node.has(2)) projected = node.apply(ScalarOp::Add, {projected, node[2]});
  return attend_projected(node, projected, node.optional(3), node.optional(4), node.optional(5));
}

ValueId lower_quantised_attention(Lowering& node) {
  const ValueId projected =
      node.expand("com.microsoft.MatMulIntegerToFloat",
                  {node[0], node[1], node[3], node[4], node.optional(6), node.optional(7), node[2]});
  return attend_projected(node, projected, node.optional(5), node.optional(8), Lowering::kAbsent);
}

ValueId lower_multi_head_attention(Lowering& node) {
  const auto heads = node.attribute<int64_t>("num_heads");
  std::vector<ValueId> parts;
  for (int64_t i = 0; i < 3 && (i == 0 || node.has(i)); ++i) {
    if (node.rank(node[i]) != 5) parts.push_back(node.rank(node[i]) == 4 ? node[i] : as_heads(node, node[i], heads));
    for (int64_t packed = 0; node.rank(node[i]) == 5 && packed < 3 - i; ++packed)
      parts.push_back(node.move_axis(node.select(node[i], 3, packed), 2, 1));
  }
  if (parts.size() != 3) throw bad_input("it needs queries, keys and values");
  // Keys and values that come as heads have had their biases added.
  const int64_t biased = node.has(1) && node.rank(node[1]) == 4 ? 1 : 3;
  for (int64_t i = 0, start = 0; node.has(3) && i < biased; ++i) {
    const Shape shape = node.shape(parts[i]);
    const ValueId bias = node.reshape(node.slice(node[3], 0, start, shape[1] * shape[3]), {shape[1], 1, shape[3]});
    parts[i] = node.apply(ScalarOp::Add, {parts[i], bias});
    start += shape[1] * shape[3];
  }
  for (int64_t i = 1; i < 3; ++i) {
    if (node.has(5 + i)) parts[i] = node.concat({node[5 + i], parts[i]}, 2);
    if (node.wants(i)) node.set_output(i, parts[i]);
  }
  return attend_masked(node, parts[0], parts[1], parts[2], node.optional(4), node.optional(5));
}

// The cache of `length` places: the past up to each sequence's start, then the new tokens, then zeros.
ValueId appended(Lowering& node, ValueId past, ValueId tokens, Expr starts, int64_t length) {
  Shape shape = node.shape(tokens);
  const int64_t count = std::exchange(shape[2], length);
  const Expr offsets = positions(node, length).unsqueeze(1) - starts;
  const ValueId sources = node.broadcast(clamped(offsets, int64_t{0}, count - 1), shape);
  const Expr moved(node, node.add(Gather{2}, {tokens, sources}, node.dtype(tokens), shape));
  const Expr fresh = zero_unless(offsets < count, moved);
  if (past == Lowering::kAbsent || element_count(node.shape(past)) == 0) return fresh;
  return where(offsets < 0.0, node.resized(past, 2, length), fresh);
}

ValueId lower_group_query_attention(Lowering& node) {
  const auto heads = node.attribute<int64_t>("num_heads");
  const auto shared = node.attribute<int64_t>("kv_num_heads");
  if (std::min(heads, shared) < 1 || std::max(heads, shared) > kTableLimit)
    throw bad_input("its numbers of heads do not fit");
  std::vector<ValueId> parts =
      node.has(1) ? std::vector{as_heads(node, node[0], heads), as_heads(node, node[1], shared),
                                as_heads(node, node[2], shared)}
                  : node.split(as_heads(node, node[0], heads + 2 * shared), 1, {heads, shared, shared});
  const Shape shape = node.shape(parts[0]);
  const DType dtype = node.dtype(parts[0]);
  const int64_t total = node.known_integer(6);
  const int64_t length = std::max(total, node.has(3) ? node.shape_of_rank(node[3], 4)[2] : 0);
  const Expr ends = Expr(node, node[5]).cast(DType::I64).reshape({shape[0], 1, 1, 1}) + 1.0;
  // A first prompt is padded at its end.
  const Expr starts = total == shape[2] ? ends.with(node.zeros(DType::I64, ends.shape())) : ends - shape[2];
  const Expr places = starts + positions(node, shape[2]).unsqueeze(1);
  for (int64_t i = 0; i < 2; ++i) {
    if (node.has(14 + i)) {
      const double epsilon =
          node.real(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", node.real("qk_norm_epsilon", 1e-6F));
      parts[i] = node.expand("RMSNormalization", {parts[i], node[14 + i]}, {{"epsilon", epsilon}});
    }
    if (!node.flag("do_rotary")) continue;
    const SourceAttributes attributes{{"interleaved", node.integer("rotary_interleaved", 0)},
                                      {"rotary_embedding_dim", 2 * node.shape_of_rank(node[7], 2)[1]}};
    const ValueId ids = node.has(9) ? node[9] : places.reshape({shape[0], shape[2]}).id;
    parts[i] = node.expand("RotaryEmbedding", {parts[i], node[7], node[8], ids}, attributes);
  }
  for (int64_t i = 1; i < 3; ++i) {
    parts[i] = appended(node, node.optional(2 + i), parts[i], starts, length);
    if (node.wants(i)) node.set_output(i, parts[i]);
  }
  const Expr keys = positions(node, length);
  Expr is_seen = node.flag("causal", true) ? keys <= places : keys < ends;
  if (const int64_t window = node.integer("local_window_size", -1); window >= 0)
    is_seen = is_seen & (places - window < keys);
  ValueId bias = hidden_unless(is_seen, node.has(10) ? node.resized(node[10], 3, length) : Lowering::kAbsent, dtype);
  // A sink is one more key, of zeros, whose score is its bias.
  if (node.has(11) || node.integer("smooth_softmax", 0) == 1) {
    const ValueId sink = node.has(11) ? node.along(node[11], 1, 4) : node.scalar(dtype, 0);
    bias = node.concat({node.broadcast(bias, {shape[0], heads, shape[2], length}),
                        node.broadcast(sink, {shape[0], heads, shape[2], 1})},
                       3);
    for (int64_t i = 1; i < 3; ++i) parts[i] = node.resized(parts[i], 2, length + 1);
  }
  return attend(node, parts[0], parts[1], parts[2], bias);
}

ValueId lower_fused_rotary_embedding(Lowering& node) {
  const bool has_heads = node.rank(node[0]) == 4;
  const Shape shape = node.shape_of_rank(node[0], has_heads ? 4 : 3);
  const int64_t rotated = 2 * node.shape_of_rank(node[2], 2)[1];
  Expr ids(node, node[1]);
  // A single number is the first token's position.
  if (node.rank(ids) < 2) ids = (ids + positions(node, shape[has_heads ? 2 : 1])).unsqueeze(0);
  SourceAttributes attributes = node.attributes();
  if (!node.flag("num_heads")) attributes["num_heads"] = shape.back() / std::max<int64_t>(rotated, 1);
  const int64_t used = node.flag("rotary_embedding_dim") ? node.attribute<int64_t>("rotary_embedding_dim") : rotated;
  const ValueId cosines = node.slice(node[2], 1, 0, used / 2);
  return node.expand("RotaryEmbedding", {node[0], cosines, node.slice(node[3], 1, 0, used / 2), ids}, attributes);
}

}  // namespace

std::vector<Operator> fused_attention_operators() {
  return {
      {"com.microsoft.Attention",
       1,
       lower_projecting_attention,
       "No rotary embedding or shared buffer",
       {6},
       {},
       {"do_rotary", "past_present_share_buffer"}},
      {"com.microsoft.GroupQueryAttention",
       1,
       lower_group_query_attention,
       "No quantised or window-sized cache, `query_seqlens`, or scores as an output",
       {12, 13, 16},
       {3},
       {"sliding_window_cache", "kv_cache_bit_width"}},
      {"com.microsoft.MultiHeadAttention",
       1,
       lower_multi_head_attention,
       "No shared buffer, or scores as an output",
       {8, 9},
       {3}},
      {"com.microsoft.QAttention",
       1,
       lower_quantised_attention,
       "No rotary embedding or shared buffer",
       {},
       {},
       {"do_rotary", "past_present_share_buffer"}},
      {"com.microsoft.RotaryEmbedding",
       1,
       lower_fused_rotary_embedding,
       "No packed batches",
       {},
       {},
       {"is_packed_batching"}},
  };
}

}  // namespace wg
