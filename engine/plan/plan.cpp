#include "engine/plan/plan.h"

#include <algorithm>
#include <set>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/plan/fusion.h"
#include "engine/plan/masks.h"
#include "engine/plan/rewrites.h"
#include "engine/plan/vector_fusion.h"

namespace wg {
namespace {

std::string kind_of(const Graph& graph, const Group& group) {
  if (group.softmax != kNoValue) return "attention";
  if (group.anchor != kNoValue) {
    const Value& anchor = graph[group.anchor];
    if (anchor.is<Normalize>()) return anchor.as<Normalize>()->centre ? "layer_norm" : "rms_norm";
    if (anchor.is<MatMul>()) return "matmul";
    if (anchor.is<Conv>()) return "conv";
    if (anchor.is<Softmax>()) return "softmax";
    if (anchor.is<Reduce>()) return "reduce";
    if (anchor.is<Scan>()) return "scan";
    return anchor.is<TopK>() ? "topk" : "scatter";
  }
  const auto has = [&]<typename Kind>(Kind) {
    return std::ranges::any_of(group.members, [&](ValueId id) { return graph[id].is<Kind>(); });
  };
  if (has(Gather{})) return "gather";
  return has(Elementwise{}) ? "elementwise" : "copy";
}

// A multiply-add is two operations, and any other scalar function one.
int64_t flops_of(const Graph& graph, const Value& value) {
  if (value.is<MatMul>() || value.is<Conv>()) {
    const auto [batch, m, n, k] = matmul_sizes(graph, value);
    const auto* conv = value.as<Conv>();
    return 2 * batch * m * n * k / (conv != nullptr && conv->transposed ? element_count(conv->strides) : 1);
  }
  if (value.is<Softmax>() || value.is<Normalize>()) return 5 * value.count();
  if (value.is<Reduce>() || value.is<Scan>() || value.is<TopK>()) return graph[value.inputs[0]].count();
  return value.is<Elementwise>() && !value.is(ScalarOp::Cast) ? value.count() : 0;
}

// Slices and gathers read only a part of their input.
int64_t bytes_of(const Plan& plan, const Group& group) {
  const Graph& graph = plan.graph;
  std::map<ValueId, int64_t> read{{group.output, graph[group.output].count()}};
  for (auto id = group.members.rbegin(); id != group.members.rend(); ++id) {
    const Value& value = graph[*id];
    const bool in_step = value.is<View>() || value.is<Gather>() || value.is<Elementwise>();
    for (const ValueId input : value.inputs) {
      read[input] = std::min(graph[input].count(), read[input] + (in_step ? read[*id] : graph[input].count()));
    }
  }
  int64_t bytes = size_in_bytes(plan.stored.at(group.output).dtype, read[group.output]);
  for (const ValueId input : group.inputs) bytes += size_in_bytes(plan.stored.at(input).dtype, read[input]);
  return bytes;
}

void describe(const Plan& plan, Group& group) {
  const Graph& graph = plan.graph;
  std::set<NodeId> nodes;
  for (const ValueId id : group.members) {
    group.flops += flops_of(graph, graph[id]);
    const bool views_constant = graph[under_views(graph, id)].is<Constant>() && id != group.output;
    if (!views_constant) nodes.insert(graph[id].nodes.begin(), graph[id].nodes.end());
  }
  group.nodes.assign(nodes.begin(), nodes.end());
  group.kind = kind_of(graph, group);
  group.bytes = bytes_of(plan, group);
  const ValueId anchor = group.softmax == kNoValue ? group.anchor : group.softmax;
  const Value& namesake = graph[anchor == kNoValue ? group.output : anchor];
  group.name = namesake.nodes.empty() ? plan.stored.at(group.output).name : graph.nodes[namesake.nodes.back()].name;
}

// The values that reach a Sin or a Cos through pointwise steps. In fp16, a rotary embedding's large angles are
// useless.
std::vector<bool> angle_values(const Graph& graph) {
  std::vector<bool> angles(graph.size());
  for (ValueId id = graph.size(); id-- > 0;) {
    const Value& value = graph[id];
    const bool passes = value.is<View>() || value.is<Concat>() || value.is(ScalarOp::Cast) || value.is(ScalarOp::Mul) ||
                        value.is(ScalarOp::Div) || (value.is<MatMul>() && matmul_sizes(graph, value).k == 1);
    if (!value.is(ScalarOp::Sin) && !value.is(ScalarOp::Cos) && !(angles[id] && passes)) continue;
    for (const ValueId input : value.inputs) angles[input] = true;
  }
  return angles;
}

// A step inside a node goes by the name and shape of the model's tensor that it is reshaped to, if there is one.
Stored stored_form(const Graph& graph, const std::vector<std::vector<ValueId>>& users, ValueId id) {
  ValueId shown = id;
  while (graph[shown].name.empty() && users[shown].size() == 1 && is_reshape(graph, graph[users[shown][0]]))
    shown = users[shown][0];
  const Value& value = graph[id];
  Stored stored{graph[shown].name, value.dtype, graph[shown].shape};
  if (stored.name.empty()) {
    stored.name = fmt::format("{}#{}", value.nodes.empty() ? "value" : graph.nodes[value.nodes.back()].name, id);
    stored.shape = value.shape;
  }
  // Two invocations cannot write the halves of one byte.
  if (bits_of(value.dtype) == 4 && !value.inputs.empty()) {
    stored.dtype = is_float(value.dtype) ? DType::F16 : (is_signed_integer(value.dtype) ? DType::I8 : DType::U8);
  }
  return stored;
}

// Masks stay wide, since fp16 would turn their lowest float into -Inf, and a fully hidden row into NaN.
std::vector<DType> dtypes_at_precision(const Graph& graph, const std::vector<bool>& masks, DType activations) {
  const std::vector<bool> angles = angle_values(graph);
  std::vector<DType> dtypes;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    const bool narrows = !value.inputs.empty() && !masks[id] && !angles[id];
    dtypes.push_back(narrows && value.dtype == DType::F32 ? activations : value.dtype);
  }
  return dtypes;
}

// A step that its own node has yet to scale or add to, such as a Gemm's sum before alpha. It need not fit the node's
// type.
bool is_unfinished_arithmetic(const Graph& graph, const std::vector<std::vector<ValueId>>& users, ValueId id) {
  const Value& value = graph[id];
  return value.name.empty() && !value.nodes.empty() && !value.inputs.empty() &&
         std::ranges::any_of(users[id], [&](ValueId user) {
           if (graph[user].nodes != value.nodes) return false;
           return graph[user].is<View>() ? is_unfinished_arithmetic(graph, users, user) : graph[user].is<Elementwise>();
         });
}

bool is_16_bit_float(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

void keep_in_fp32(Plan& plan, Group& group) {
  std::set<ValueId> seen(group.inputs.begin(), group.inputs.end());
  for (std::vector<ValueId> open{group.output}; !open.empty();) {
    const ValueId id = open.back();
    open.pop_back();
    const Value& value = plan.definition[id];
    if (value.inputs.empty() || !seen.insert(id).second) continue;
    open.insert(open.end(), value.inputs.begin(), value.inputs.end());
    if (value.is(ScalarOp::Cast) && is_16_bit_float(value.dtype)) {
      // The model's own casts stay. Those that end a node's work in f32, as a mean's does, stop rounding.
      const bool is_models = value.nodes.empty() || plan.graph.nodes[value.nodes.back()].op.starts_with("Cast");
      if (is_models || std::ranges::count(plan.graph.outputs, id) > 0) continue;
      plan.definition.values[id].dtype = plan.graph.values[id].dtype = DType::F32;
    }
    if (is_16_bit_float(plan.intended_dtypes[id])) plan.intended_dtypes[id] = DType::F32;
  }
  if (DType& stored = plan.stored.at(group.output).dtype; is_16_bit_float(stored)) stored = DType::F32;
  group.bytes = bytes_of(plan, group);
}

}  // namespace

MatmulSizes matmul_sizes(const Graph& graph, const Value& value) {
  const Shape& shape = value.shape;
  if (const auto* conv = value.as<Conv>()) {
    const int64_t window = element_count(std::span(graph[value.inputs[1]].shape).subspan(2));
    const int64_t places = shape[0] * element_count(std::span(shape).subspan(2));
    return {conv->groups, shape[1] / conv->groups, places, graph[value.inputs[0]].shape[1] / conv->groups * window};
  }
  const size_t rank = shape.size();
  return {element_count(std::span(shape).first(rank - 2)), shape[rank - 2], shape[rank - 1],
          graph[value.inputs[0]].shape.back()};
}

Plan make_plan(const Graph& graph, const PlanOptions& options, const Limits& limits, const Progress& progress) {
  std::vector<bool> unfused_nodes;
  for (const Node& node : graph.nodes) unfused_nodes.push_back(matches_any_glob(options.no_fuse, node.name));

  Graph rewritten = remove_dead_values(share_weights(graph));
  if (options.folds_constants) rewritten = remove_dead_values(fold_constants(rewritten, progress));
  if (options.weights) rewritten = remove_dead_values(pack_weights(rewritten, *options.weights, progress));
  rewritten = spell_out_f64_rows(rewritten);
  rewritten = split_wide_concats(rewritten, limits);
  rewritten = split_long_matmuls(rewritten, limits);
  rewritten = decode_at_each_use(rewritten);
  Plan plan{.definition = rewritten, .graph = rewritten};
  recognise_norms(plan.graph, unfused_nodes);
  recognise_gelus(plan.graph, unfused_nodes);
  plan.groups = fuse(plan.graph, unfused_nodes, limits);
  merge_vector_groups(plan.graph, unfused_nodes, limits, plan.groups);

  const auto users = users_of(plan.graph);
  const std::vector<bool> masks = mask_values(plan.graph);
  plan.intended_dtypes = dtypes_at_precision(plan.graph, masks, options.activations);
  const auto store = [&](ValueId id) {
    if (plan.stored.contains(id)) return;
    Stored& stored = plan.stored[id] = stored_form(plan.graph, users, id);
    stored.is_mask = masks[id];
    if (is_16_bit_float(plan.intended_dtypes[id])) stored.dtype = plan.intended_dtypes[id];
    if (is_narrow_float(stored.dtype) && !stored.is_mask && is_unfinished_arithmetic(plan.graph, users, id))
      stored.dtype = DType::F32;
  };
  for (Group& group : plan.groups) {
    std::ranges::for_each(group.inputs, store);
    store(group.output);
    describe(plan, group);
    if (std::ranges::any_of(group.nodes,
                            [&](NodeId node) { return matches_any_glob(options.keep_fp32, graph.nodes[node].name); }))
      keep_in_fp32(plan, group);
  }
  return plan;
}

}  // namespace wg
