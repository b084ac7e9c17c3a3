// Packs a graph's weights into a narrow format, for kernels to decode where they use them.
#pragma once

#include "engine/base/progress.h"
#include "engine/graph/graph.h"

namespace wg {

struct WeightFormat {
  DType dtype;         // F16 or BF16, which need no scales, or F8E4M3, F4E2M1, I8 or I4
  int64_t block = 32;  // the codes to a scale
};

// "fp16", "bf16", "fp8", "fp4", "int8" or "int4". Throws on any other name.
DType parse_weight_dtype(std::string_view name);

// Packs the constant operands of matmuls, convolutions and embeddings, in blocks along the axis that is summed.
// A weight that the format cannot hold (a NaN, an Inf, or past 65,504 in F16) stays as it is. Constants must be folded
// before this, and not after.
Graph pack_weights(const Graph& graph, const WeightFormat& format, const Progress& progress);

// Gives each reader of a packed weight a decoding of its own, since fusion stores a value that has two readers. It
// serves models that arrive quantised too, and runs after every rewrite that adds readers, as splitting matmuls does.
Graph decode_at_each_use(const Graph& graph);

}  // namespace wg
