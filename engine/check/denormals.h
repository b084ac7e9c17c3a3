// Finds results that a device gets wrong by taking fp32's denormals for zero, which Vulkan allows and NVIDIA's driver
// does.
#pragma once

#include "engine/check/steps.h"

namespace wg {

// Whether it is f32 or bf16, and has a number other than 0 below the least normal one.
bool holds_denormals(const Tensor& tensor);

struct Flushed {
  Flags elements;
  Tensor exact;
  bool is_magnified = false;  // the elements are off by more than a denormal; if not, they are most of the tensor
};

// The elements of `actual`, the device's result for `output`, that follow a reference which flushes and not one which
// does not.
Flushed find_flushed(const Graph& graph, const TensorMap& inputs, ValueId output, const Tensor& actual);

}  // namespace wg
