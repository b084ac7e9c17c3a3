// What the names of libraries' kernels say of their work.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

// Whether it exchanges data between devices.
bool is_collective(const Kernel& kernel);
// Whether it turns NCHW into NHWC or back, for a convolution.
bool changes_layout(const Kernel& kernel);
// Whether it pads a convolution's channels to a multiple of 16 bytes.
bool pads_channels(const Kernel& kernel);
// Whether it adds up the parts of a matmul that was split along its sum.
bool finishes_a_split_sum(const Kernel& kernel);
// Whether it is a matmul or a convolution, of fp32 or narrower, on the plain arithmetic units.
bool avoids_tensor_cores(const Kernel& kernel);
// Whether it is a matmul or a convolution that a library keeps for operands which it cannot read 16 bytes at a time.
bool is_for_unaligned_sizes(const Kernel& kernel);

}  // namespace wg::capture
