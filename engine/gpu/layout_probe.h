// Vulkan leaves it to the driver which lane holds which element of a cooperative matrix, so the device is asked.
#pragma once

#include "engine/gpu/device.h"

namespace wg {

// Runs a kernel that tells whether CooperativeMatrices::has_mma_layout holds.
bool probe_mma_layout(Device& device);

}  // namespace wg
