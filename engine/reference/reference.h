// The float64 interpreter that the GPU's results are judged by.
#pragma once

#include "engine/base/progress.h"
#include "engine/graph/graph.h"

namespace wg {

// The type that the reference holds a value in: f64 for every float, and the value's own type otherwise.
inline DType reference_dtype(DType dtype) { return is_float(dtype) ? DType::F64 : dtype; }

// One primitive, on a tensor for each of its inputs. Float operands may be of any float type. Nothing is rounded but by
// a Cast, and to f32 before a comparison or a rounding to whole numbers. Views, Concats and Gathers only move elements,
// and a Constant is its own tensor, so these may keep a narrower float type; other results have the reference type.
Tensor evaluate_value(const Graph& graph, ValueId id, const std::vector<Tensor>& operands);

// The wanted values, in order. Only what lies between them and the known values or the constants is computed, at a cost
// that follows that part of the graph alone, and each intermediate is freed after its last use.
std::vector<Tensor> evaluate(const Graph& graph, const TensorMap& known, const std::vector<ValueId>& wanted,
                             const Progress& progress = no_progress);

// Likewise, but each of the model's tensors is rounded to its own type, as the model's arithmetic would round it.
std::vector<Tensor> evaluate_rounded(const Graph& graph, const TensorMap& known, const std::vector<ValueId>& wanted);
inline Tensor evaluate_rounded(const Graph& graph, const TensorMap& known, ValueId wanted) {
  return evaluate_rounded(graph, known, std::vector{wanted})[0];
}

}  // namespace wg
