// What a group should give on its real inputs, and how far a right kernel can be from that at each element.
#pragma once

#include "engine/check/steps.h"

namespace wg {

struct Expected {
  Tensor value;                   // the reference's
  std::vector<double> tolerance;  // empty where the result must be exact

  // Where the finite elements of `actual` are further off than that.
  Flags mismatches(const Tensor& actual) const;
};

// Rounding errors are carried forward step by step, so the tolerance grows with the length of the sums, with
// cancellation and with steep functions, and is wide only near a step such as Floor's. `stored` is the output's type.
// With `is_tf32`, a matmul cuts its operands to TF32.
Expected expect(const Graph& graph, const TensorMap& inputs, ValueId output, DType stored, bool is_tf32 = false);

}  // namespace wg
