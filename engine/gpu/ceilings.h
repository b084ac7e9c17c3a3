// How fast a device can move bytes and do arithmetic at best, measured once and then cached.
#pragma once

#include "engine/gpu/device.h"

namespace wg {

// "ceiling_bytes_per_second", "ceiling_fp32_flops_per_second", on CUDA from sm_80 "ceiling_tensor_flops_per_second" (of
// fp16), and the device's own facts. Only the name, API and driver are looked at. Empty for a device that is not here.
Figures device_ceilings(const DeviceInfo& device);

enum class Ceiling { Copy, Multiply, Tensor };
KernelSource ceiling_kernel(Ceiling ceiling, const Target& target);

}  // namespace wg
