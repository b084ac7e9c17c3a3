#include "engine/onnx/seeding.h"

#include <algorithm>
#include <random>

#include "engine/base/text.h"
#include "engine/onnx/lowering.h"
#include "engine/reference/indices.h"
#include "engine/reference/reference.h"

namespace wg {
namespace {

constexpr ValueId kConstant = -1;
constexpr ValueId kUnknown = -2;

// For each value that integer steps make from inputs that have tensors, one of those inputs. Values too large to be
// worked out on the host count as unknown.
std::vector<ValueId> known_origins(const Model& model) {
  std::vector<ValueId> origins(model.graph.size(), kConstant);
  for (ValueId id = 0; id < model.graph.size(); ++id) {
    const Value& value = model.graph[id];
    ValueId& origin = origins[id];
    if (value.is<Input>()) origin = model.inputs.contains(id) ? id : kUnknown;
    for (const ValueId input : value.inputs) {
      if (origin == kConstant || origins[input] == kUnknown) origin = origins[input];
    }
    const bool is_too_large = !value.inputs.empty() && value.count() > kTableLimit;
    if ((origin != kConstant && is_float(value.dtype)) || is_too_large) origin = kUnknown;
  }
  return origins;
}

// Says what is wrong with the first index that is known and out of range.
std::optional<std::string> describe_bad_index(const Model& model) {
  const Graph& graph = model.graph;
  const std::vector<ValueId> origins = known_origins(model);
  TensorMap known = model.inputs;
  for (const Value& value : graph.values) {
    if (!takes_indices(value) || graph[value.inputs[1]].count() == 0) continue;
    const ValueId id = distinct_indices(graph, value);
    if (origins[id] == kUnknown) continue;
    const Tensor indices = known[id] = evaluate_rounded(graph, known, id);
    const int64_t length = indexed_length(graph, value);
    if (const std::optional<BadIndices> bad = find_bad_indices(indices, length)) {
      return fmt::format(
          "{} gives the index {}, but node '{}' indexes a table of {}",
          origins[id] == kConstant ? "a constant" : fmt::format("the input '{}'", graph[origins[id]].name), bad->index,
          graph.nodes[value.nodes[0]].name, counted(length, "entry", "entries"));
    }
  }
  return std::nullopt;
}

// For each integer value that ends up as an index, the length of the shortest axis that it indexes; 0 for the others.
std::vector<int64_t> index_limits(const Graph& graph) {
  std::vector<int64_t> limits(graph.size());
  const auto limit = [&](ValueId id, int64_t length) {
    if (is_float(graph[id].dtype) || graph[id].dtype == DType::Bool) return;
    limits[id] = limits[id] == 0 ? length : std::min(limits[id], length);
  };
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    const Value& value = graph[id];
    if (takes_indices(value)) {
      limit(value.inputs[1], std::max<int64_t>(indexed_length(graph, value), 1));
      if (limits[id] > 0) limit(value.inputs[0], limits[id]);
    } else if (limits[id] > 0) {
      // Only zero is sure to stay in range when it is scaled or summed.
      const bool grows = value.is(ScalarOp::Mul) || value.is<Reduce>() || value.is<Scan>();
      for (const ValueId input : value.inputs) limit(input, grows ? 1 : limits[id]);
    }
  }
  return limits;
}

bool is_mask(const Value& input) {
  std::string name = input.name;
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return input.dtype == DType::Bool || name.find("mask") != std::string::npos;
}

// The standard fixes the engine's output but not its distributions', so the words are scaled here.
Tensor seeded_tensor(const Value& input, int64_t index_limit, std::mt19937_64& random) {
  const int64_t count = input.count();
  const bool ones = is_mask(input) && index_limit != 1;
  // Other integers are small, and never a divisor of zero.
  const int64_t lowest = index_limit > 0 ? 0 : 1;
  const int64_t type_limit = int64_t{1} << (std::min(bits_of(input.dtype), 32) - 1);
  const int64_t choices = index_limit > 0 ? std::min(index_limit, type_limit) : 7;
  std::vector<std::byte> bytes(size_in_bytes(input.dtype, count));
  for (int64_t i = 0; i < count; ++i) {
    if (ones) {
      store_integer(input.dtype, bytes.data(), i, 1);
    } else if (const auto bits = static_cast<int64_t>(random() >> 11); is_float(input.dtype)) {
      store_real(input.dtype, bytes.data(), i, static_cast<double>(bits) * 0x1p-52 - 1);
    } else {
      store_integer(input.dtype, bytes.data(), i, lowest + bits % choices);
    }
  }
  return tensor_from_bytes(input.dtype, input.shape, std::move(bytes));
}

}  // namespace

void check_given_indices(const Model& model) {
  if (const std::optional<std::string> problem = describe_bad_index(model)) throw bad_input("{}", *problem);
}

void seed_inputs(uint64_t seed, std::vector<ValueId> pending, Model& model) {
  std::erase_if(pending, [&](ValueId id) { return model.inputs.contains(id); });
  if (pending.empty()) return;
  std::vector<int64_t> limits = index_limits(model.graph);
  while (!pending.empty()) {
    for (const ValueId id : pending) {
      // An input's values do not depend on which others were given.
      std::seed_seq words{seed, seed >> 32, static_cast<uint64_t>(id)};
      std::mt19937_64 random(words);
      model.inputs[id] = seeded_tensor(model.graph[id], limits[id], random);
    }
    // The model may add an offset to an index, so smaller ones are tried until all are in range.
    std::erase_if(pending, [&](ValueId id) { return limits[id] <= 1; });
    if (pending.empty() || !describe_bad_index(model)) return;
    for (const ValueId id : pending) limits[id] /= 2;
  }
}

}  // namespace wg
