// The Vulkan backend. The loader is opened when first needed, so the program starts without one.
#pragma once

#include "engine/gpu/foreign.h"

namespace wg::vulkan {

// Throws, with the reason, where there are none.
std::vector<DeviceInfo> list_devices();
// Where there are devices: why the loader passed over other drivers. Empty if it did not.
std::string load_failure();

// With WARPGLASS_VALIDATE=1 in the environment, any message from the validation layer becomes an error.
std::unique_ptr<Device> open_device(int index);
std::unique_ptr<Device> open_foreign_device(int index, const ForeignNeeds& needs);

// GLSL to SPIR-V with line information, through the disk cache.
std::string compile_glsl(const std::string& text);

}  // namespace wg::vulkan
