// One dispatch of a kernel that the engine did not generate.
#pragma once

#include "engine/gpu/vulkan/context.h"

namespace wg::vulkan {

// Throws where the launch is past the device's limits.
std::unique_ptr<Sequence> make_foreign_sequence(Context& context, const std::vector<VkBuffer>& buffers,
                                                const ForeignLaunch& launch);

}  // namespace wg::vulkan
