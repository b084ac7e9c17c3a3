// Gives a launch's pointers the tensors of the XLA operation that it belongs to.
#pragma once

#include "capture/recorders/cuda/values/views.h"

namespace wg::cuda_recorder {

// A fusion's kernel takes its operands and then its results, and writes only those. Returns whether this is one.
bool take_fusion_views(Step& step, std::vector<Pointer>& pointers, const frameworks::XlaOperation& fusion);

// For any other operation XLA gives only the results. Its operands are earlier results, or have come from the host.
void take_result_views(std::vector<Pointer>& pointers, std::vector<Tensor> results, const KnownTensors& known);

// What the verdicts need to know of the operation, since the names of its kernels do not say it.
void add_purposes(Step& step, const frameworks::XlaOperation& operation);

}  // namespace wg::cuda_recorder
