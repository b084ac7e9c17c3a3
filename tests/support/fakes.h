// Where the stand-ins of tests/fakes/system lie.
#pragma once

#include <filesystem>
#include <string>

#include "engine/base/text.h"

namespace wg {

// The shell's words that load one into a program: "old_kernel" or "network_folder".
inline std::string preloading(const std::string& name) {
  const std::filesystem::path tests = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return "LD_PRELOAD=" + shell_quoted((tests / ("libfake_" + name + ".so")).string());
}

}  // namespace wg
