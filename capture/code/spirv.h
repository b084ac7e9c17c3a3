// Disassembles SPIR-V, also where it is newer than our SPIRV-Tools, and reads the source that it embeds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wg::capture {

// An instruction that the library cannot read is shown as raw words, and the rest as usual. Source text is left out.
// Throws where the module is not even a list of instructions.
std::string disassemble_spirv(std::string_view binary);

struct EmbeddedFile {
  std::string name;
  std::string text;
};
// The files whose text its debug information holds: the source, and then those that it includes.
std::vector<EmbeddedFile> embedded_files(std::string_view binary);
// The text of the first.
std::string embedded_source(std::string_view binary);
// The "NAME" or "NAME=VALUE" of each -D that its compiler has noted.
std::vector<std::string> embedded_macros(std::string_view binary);
bool is_from_slang(std::string_view binary);

}  // namespace wg::capture
