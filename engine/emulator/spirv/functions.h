// Lowers a function's blocks and branches, and inlines its calls.
#pragma once

#include "engine/emulator/spirv/debug_info.h"

namespace wg::emulator {

void lower_entry_point(SpirvContext& context, DebugInfo& debug, uint32_t function);

// An instruction that neither branches nor calls. One that is not known is named among what the program lacks.
void lower_plain(SpirvContext& context, const Spirv& at);

}  // namespace wg::emulator
