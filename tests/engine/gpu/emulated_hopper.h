// A Hopper GPU for machines that have none: NVRTC compiles its kernels, and the PTX emulator runs them.
#pragma once

#include "engine/gpu/device.h"

namespace wg {

// Whatever the emulator's checks find fails the test. Throws if there is no NVRTC.
std::unique_ptr<Device> open_emulated_hopper();

}  // namespace wg
