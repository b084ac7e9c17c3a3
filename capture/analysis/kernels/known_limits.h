// Tells the emulator what a recording knows of a launch's memory besides its bytes.
#pragma once

#include "capture/analysis/kernels/captured_launch.h"

namespace wg::capture {

// Where allocations end, where tensors have gaps, and which memory nothing has written.
void add_known_limits(const Reader& reader, CapturedLaunch& captured);

}  // namespace wg::capture
