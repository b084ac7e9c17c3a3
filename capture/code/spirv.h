// Disassembles SPIR-V, also where it is newer than our SPIRV-Tools.
#pragma once

#include <string>
#include <string_view>

namespace wg::capture {

// An instruction that the library cannot read is shown as raw words, and the rest as usual. Source text is left out.
// Throws where the module is not even a list of instructions.
std::string disassemble_spirv(std::string_view binary);

// The text of the module's first OpSource that has any.
std::string embedded_source(std::string_view binary);

}  // namespace wg::capture
