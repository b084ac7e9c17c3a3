#include "engine/plan/weights.h"

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/graph/decoding.h"
#include "engine/plan/masks.h"
#include "engine/plan/rewrites.h"

namespace wg {
namespace {

// The axes of a weight that its blocks run through.
struct Axes {
  int64_t first;
  int64_t end;
};

// Follows a step along an operand's axis through its Views, to the axis of the tensor under them.
Axes axis_under_views(const Graph& graph, ValueId id, int64_t axis) {
  int64_t step = strides_of(graph[id].shape)[axis];
  for (; graph[id].is<View>(); id = graph[id].inputs[0]) {
    const Shape place = unravel(step, graph[id].shape);
    step = 0;
    for (size_t i = 0; i < place.size(); ++i) step += place[i] * std::abs(graph[id].as<View>()->strides[i]);
  }
  const Shape strides = strides_of(graph[id].shape);
  int64_t found = 0;
  while (found + 1 < std::ssize(strides) && strides[found] > step) ++found;
  return {found, found + 1};
}

// Each weight, with the axes that its first reader sums over. An embedding's rows are summed over by what reads them.
std::map<ValueId, Axes> find_weights(const Graph& graph) {
  std::map<ValueId, Axes> weights;
  // A table of attention biases may hold masking values, beside which a block's other entries would vanish.
  const std::vector<bool> biases = values_before_softmax(graph);
  const auto consider = [&](ValueId operand, int64_t axis, bool through_last = false) {
    const ValueId id = under_views(graph, operand);
    const Value& weight = graph[id];
    if (!weight.is<Constant>() || !is_float(weight.dtype) || is_literal(weight) || graph[operand].count() == 0) return;
    if (through_last && id == operand) {
      weights.try_emplace(id, Axes{axis, std::ssize(weight.shape)});
    } else if (through_last || graph[operand].shape[axis] > 1) {
      weights.try_emplace(id, axis_under_views(graph, operand, axis));
    }
  };
  for (const Value& value : graph.values) {
    const int64_t rank = std::ssize(value.shape);
    if (value.is<MatMul>()) {
      consider(value.inputs[0], rank - 1);
      consider(value.inputs[1], rank - 2);
    } else if (const auto* conv = value.as<Conv>()) {
      consider(value.inputs[1], conv->transposed ? 0 : 1, !conv->transposed);
    } else if (value.is<Gather>() && rank == 2 && value.as<Gather>()->axis == 0 &&
               !biases[&value - graph.values.data()]) {
      consider(value.inputs[0], 1);
    }
  }
  for (const ValueId id : graph.outputs) weights.erase(under_views(graph, id));
  return weights;
}

bool fits_in(DType dtype, const Tensor& tensor) {
  for (int64_t i = tensor.count(); i-- > 0;) {
    const double value = tensor.real(i);
    if (std::isfinite(value) && std::abs(value) > largest_of(dtype)) return false;
  }
  return true;
}

// Whether the value is a widening or decoding of constants, or a View of one.
std::vector<bool> decoded_weights(const Graph& graph) {
  std::vector<bool> decoded(graph.size());
  const auto is_constant = [&](ValueId id) { return graph[under_views(graph, id)].is<Constant>(); };
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    if (value.is(ScalarOp::Dequantize) || value.is(ScalarOp::Cast))
      decoded[id] = std::ranges::all_of(value.inputs, is_constant);
    if (value.is<View>() || value.is(ScalarOp::Cast)) decoded[id] = decoded[id] || decoded[value.inputs[0]];
  }
  return decoded;
}

}  // namespace

DType parse_weight_dtype(std::string_view name) {
  if (name == "fp16") return DType::F16;
  if (name == "bf16") return DType::BF16;
  if (name == "fp8") return DType::F8E4M3;
  if (name == "fp4") return DType::F4E2M1;
  if (name == "int8") return DType::I8;
  if (name == "int4") return DType::I4;
  throw bad_input("the weight format '{}' is not one of fp16, bf16, fp8, fp4, int8 and int4", name);
}

Graph pack_weights(const Graph& graph, const WeightFormat& format, const Progress& progress) {
  if (format.block < 1) throw bad_input("a block needs at least one weight, not {}", format.block);
  const std::map<ValueId, Axes> weights = find_weights(graph);
  std::map<ValueId, std::string> names;
  ValueId id = -1;
  int64_t done = 0;
  Graph packed = rebuild(graph, [&](Builder& builder, const Graph&, const Value& value) -> std::optional<ValueId> {
    const auto found = weights.find(++id);
    if (found == weights.end() || bits_of(value.dtype) <= bits_of(format.dtype)) return std::nullopt;
    progress("Packing weights", done++, std::ssize(weights));
    const auto constant = [&](Tensor tensor, std::string_view suffix) {
      const ValueId added = builder.constant(std::move(tensor));
      if (!value.name.empty()) names[added] = value.name + std::string(suffix);
      return added;
    };
    const Tensor& weight = value.as<Constant>()->tensor;
    ValueId decoded = kNoValue;
    if (bits_of(format.dtype) == 16) {
      if (!fits_in(format.dtype, weight)) return std::nullopt;
      decoded = constant(convert(weight, format.dtype), "");
    } else {
      const Blocks blocks{found->second.first, format.block};
      const std::optional<Quantised> parts = quantise(weight, format.dtype, blocks, found->second.end);
      if (!parts) return std::nullopt;
      decoded = decode(builder, {constant(parts->codes, ""), constant(parts->scales, ".scales"),
                                 builder.scalar(format.dtype, 0), blocks});
    }
    decoded = builder.cast(decoded, value.dtype);
    names[decoded] = "";
    return decoded;
  });
  // The weight's name goes to its codes, which are what memory holds.
  for (auto& entry : names) packed.values[entry.first].name = std::move(entry.second);
  return packed;
}

Graph decode_at_each_use(const Graph& graph) {
  const std::vector<bool> decoded = decoded_weights(graph);
  Graph result{.nodes = graph.nodes, .inputs = graph.inputs, .outputs = graph.outputs};
  std::vector<ValueId> new_ids(graph.size());
  const auto append = [&](ValueId id, ValueId first_input) {
    Value& value = result.values.emplace_back(graph[id]);
    for (ValueId& input : value.inputs) input = new_ids[input];
    if (first_input != kNoValue) value.inputs[0] = first_input;
    return result.size() - 1;
  };
  // A longer chain of Views is shared, so that the graph grows by no more than a constant factor.
  constexpr size_t kLongestChain = 16;
  const auto copy_of = [&](ValueId id) {
    std::vector<ValueId> chain;
    for (; decoded[id] && chain.size() < kLongestChain; id = graph[id].inputs[0]) chain.push_back(id);
    ValueId copy = new_ids[id];
    for (auto step = chain.rbegin(); step != chain.rend(); ++step) {
      copy = append(*step, copy);
      // A named value is stored when its node is left unfused.
      result.values[copy].name.clear();
    }
    return copy;
  };
  for (ValueId id = 0; id < graph.size(); ++id) {
    std::vector<ValueId> inputs;
    for (const ValueId input : graph[id].inputs) inputs.push_back(decoded[id] ? new_ids[input] : copy_of(input));
    new_ids[id] = append(id, kNoValue);
    result.values.back().inputs = std::move(inputs);
  }
  for (ValueId& id : result.inputs) id = new_ids[id];
  for (ValueId& id : result.outputs) id = new_ids[id];
  return remove_dead_values(result);
}

}  // namespace wg
