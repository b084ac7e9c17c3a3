// WGSL to SPIR-V, by wgpu-py where it is installed, and else by naga.
#include "capture/code/own_compilers.h"
#include "capture/code/steps.h"
#include "engine/base/scan.h"

namespace wg {
std::string_view code_resource(std::string_view file_name);
}

namespace wg::capture {
namespace {

using namespace scan;

constexpr const char* kWgsl = "kernel.wgsl";

std::optional<std::string> python_with_wgpu(const Progress& progress) {
  std::optional<std::string> python = find_tool("python3");
  const Scratch scratch;
  const char* probe = "import importlib.util, sys; sys.exit(importlib.util.find_spec('wgpu') is None)";
  return python && run_tool({{*python, "-c", probe}, scratch.folder()}, progress).status == 0 ? python : std::nullopt;
}

// Both give the message on one line, and its place on a later one.
StageResult failure_in(const std::string& log) {
  std::string_view message = after(std::string_view(log).substr(std::min(log.rfind("error: "), log.size())), "error: ");
  StageResult result = failure("wgsl", std::string(trimmed(message.empty() ? log : next_line(message))));
  result.listing.text = log;
  result.diagnostics.front().line = number_after(log, "wgsl:");
  return result;
}

// wgpu has no call that gives its SPIR-V, so the Vulkan layer takes it. It then has wgpu's own bounds checks and its
// numbers for the bindings, as a recorded program's has.
StageResult compile_with_wgpu(const StepInput& input, const std::string& python) {
  const Scratch scratch;
  scratch.write(kWgsl, input.from.code.content);
  const std::string script = scratch.write("compile_wgsl.py", code_resource("compile_wgsl.py"));
  const ToolOutput output = run_tool({.command = {warpglass_program(), "record", "--quiet", "-o", "kernel.wgcap", "--",
                                                  python, script, kWgsl, input.unit.kernel},
                                      .folder = scratch.folder(),
                                      .title = "wgpu"},
                                     input.progress);
  if (output.status != 0) return failure_in(output.err);
  const Reader recording(scratch.folder() + "/kernel.wgcap");
  for (const Kernel& kernel : recording.kernels()) {
    for (Code& code : recording.code(kernel.id)) {
      if (code.stage == "spirv") return {.code = std::move(code), .tool = "wgpu-py"};
    }
  }
  return failure("wgsl", "wgpu made no compute pipeline of it on Vulkan");
}

StageResult compile_with_naga(const StepInput& input) {
  const std::string naga = require_tool(
      "naga", "WGSL needs either that (`cargo install naga-cli`) or a python3 that has wgpu (`pip install wgpu`)");
  const Scratch scratch;
  scratch.write(kWgsl, input.from.code.content);
  const ToolOutput output =
      run_tool({{naga, "-g", kWgsl, own::kSpirv}, scratch.folder(), {"NO_COLOR=1"}}, input.progress);
  if (output.status != 0) return failure_in(output.err);
  return collect(input, scratch, {naga, kWgsl, own::kSpirv, true}, output);
}

}  // namespace

bool can_compile_wgsl(const Progress& progress) { return find_tool("naga") || python_with_wgpu(progress); }

StageResult wgsl_to_spirv(const StepInput& input) {
  const std::optional<std::string> python = python_with_wgpu(input.progress);
  return python ? compile_with_wgpu(input, *python) : compile_with_naga(input);
}

}  // namespace wg::capture
