// Names the place at an offset into a variable as its source does: "particles[3].direction.x".
#pragma once

#include "engine/emulator/spirv/context.h"

namespace wg::emulator {

// For Object::path. It holds nothing of the context.
std::function<std::string(uint64_t offset)> path_into(const SpirvContext& context, const std::string& name,
                                                      uint32_t type);

}  // namespace wg::emulator
