// Where the stand-ins of tests/fakes/system lie.
#pragma once

#include <filesystem>
#include <string>

#include "engine/base/text.h"

namespace wg {

inline std::string fake_path(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

// The shell's words that load one into a program: "old_kernel" or "network_folder".
inline std::string preloading(const std::string& name) {
  return "LD_PRELOAD=" + shell_quoted(fake_path("libfake_" + name + ".so"));
}

}  // namespace wg
