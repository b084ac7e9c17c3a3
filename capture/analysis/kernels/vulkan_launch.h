// The Vulkan side of load_launch(): descriptors, device addresses and images, and the SPIR-V front end.
#pragma once

#include "capture/analysis/kernels/captured_launch.h"

namespace wg::capture {

void load_vulkan_launch(const Reader& reader, CapturedLaunch& captured);

}  // namespace wg::capture
