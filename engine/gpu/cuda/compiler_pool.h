// Runs NVRTC in child processes, since the threads of one process take turns in its front end.
#pragma once

#include <optional>
#include <string>

namespace wg::cuda {

constexpr std::string_view kCompilerCommand = "serve-nvrtc";

// For a program that calls serve_compiler() when it is started with that command.
void allow_compiler_processes();
int serve_compiler();

// The PTX, a NUL and the cubin. Throws if the text does not compile.
std::string compile_here(const std::string& text, const std::string& architecture);
// The same from a child. Nothing if there can be none, or if it fails for any reason.
std::optional<std::string> compile_in_child(const std::string& text, const std::string& architecture);

}  // namespace wg::cuda
