// The SPIR-V front end: lowers a compute entry point for one launch.
#pragma once

#include "engine/emulator/program.h"

namespace wg::emulator {

// What it cannot lower is named in Program::unsupported. It throws for a module that is malformed.
Program lower_spirv(std::string_view binary, const Launch& launch);

}  // namespace wg::emulator
