// A graph, rewritten for a device and cut into groups.
#pragma once

#include <optional>

#include "engine/base/progress.h"
#include "engine/graph/graph.h"
#include "engine/plan/limits.h"
#include "engine/plan/weights.h"

namespace wg {

constexpr ValueId kNoValue = -1;

struct PlanOptions {
  std::vector<std::string> no_fuse;    // globs of the nodes that get groups of their own
  DType activations = DType::F32;      // F16 or BF16 stores f32 activations in that type
  std::vector<std::string> keep_fp32;  // globs of the nodes whose groups never store 16-bit floats
  std::optional<WeightFormat> weights;
  bool folds_constants = true;
  bool guards = false;       // leaves room after each tensor that is written, to catch an overrun in
  bool allows_tf32 = false;  // matrix units may then cut fp32 operands to 10 bits of mantissa
};

// Values computed by one kernel, of which only the output reaches memory. Beside at most one anchor, a primitive with a
// kernel template of its own, the members can each be computed for a single element, in a load or store hook.
struct Group {
  std::string name;
  std::string kind;
  std::vector<NodeId> nodes;
  std::vector<ValueId> members;  // ascending; a View may be a member of several groups
  std::vector<ValueId> inputs;   // what it reads from memory
  ValueId output = kNoValue;
  ValueId anchor = kNoValue;
  // In attention the anchor is the matmul with V, and these two come before it.
  ValueId scores = kNoValue;
  ValueId softmax = kNoValue;
  int64_t flops = 0;
  int64_t bytes = 0;  // the least that it must read and write
};

// How a value that reaches memory is kept and shown.
struct Stored {
  std::string name;
  DType dtype;
  Shape shape;
  bool is_mask = false;  // it may hold -Inf or the lowest float, for a softmax
  // If set, the tensor is [outer, length, inner] and memory holds it as [outer, inner, length]: channels last, or a
  // weight with its summed axis last. It is still shown in its own order.
  std::optional<Rows> moved;
};

struct Plan {
  // The same values under the same ids, before and after norms and GELUs are recognised. Kernels come from `graph`;
  // `definition` still has each node's own steps, and is what they are judged by.
  Graph definition;
  Graph graph;
  std::vector<Group> groups;  // in running order
  std::map<ValueId, Stored> stored;
  // The type that each value of the definition is meant to fit, whether or not it reaches memory: the model's, as
  // --precision and --keep-fp32 change it.
  std::vector<DType> intended_dtypes;
  // The stored types that go to matrix units, if the device has any. F32 goes as TF32.
  std::vector<DType> unit_dtypes{DType::F16};
};

Plan make_plan(const Graph& graph, const PlanOptions& options, const Limits& limits,
               const Progress& progress = no_progress);

// Whether the value is written into the code, needing no binding.
inline bool is_literal(const Value& value) {
  return value.count() == 0 || (value.is<Constant>() && value.count() == 1);
}

// The sizes of a MatMul or Conv, seen as `batch` matmuls of [m, k] by [k, n].
struct MatmulSizes {
  int64_t batch, m, n, k;
};
MatmulSizes matmul_sizes(const Graph& graph, const Value& value);

}  // namespace wg
