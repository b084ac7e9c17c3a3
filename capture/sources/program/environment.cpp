#include "capture/sources/program/environment.h"

#include <cstdlib>
#include <filesystem>

#include "engine/base/error.h"

namespace wg::capture {
namespace {

constexpr const char* kCudaRecorderFile = "libwarpglass_cuda.so";

std::filesystem::path recorders_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/warpglass";
}

}  // namespace

bool has_cuda_recorder() { return exists(recorders_folder() / kCudaRecorderFile); }

std::vector<std::string> recording_environment(const spool::Request& request) {
  const std::filesystem::path folder = recorders_folder();
  if (!exists(folder / "warpglass_layer.json"))
    throw system_failure("the recorders are missing: {} should hold them", folder.string());
  if (folder.string().find(':') != std::string::npos)
    throw system_failure("Vulkan's loader cannot load a layer from {}, whose path holds a colon", folder.string());

  std::vector<std::string> variables{spool::to_environment(request)};
  const auto put_first = [&](const char* name, const std::string& item) {
    const char* list = std::getenv(name);
    const bool is_empty = list == nullptr || *list == '\0';
    variables.push_back(is_empty ? fmt::format("{}={}", name, item) : fmt::format("{}={}:{}", name, item, list));
  };
  // The loader ignores the first of these where the second is set.
  put_first("VK_ADD_LAYER_PATH", folder);
  if (std::getenv("VK_LAYER_PATH") != nullptr) put_first("VK_LAYER_PATH", folder);
  put_first("VK_INSTANCE_LAYERS", "VK_LAYER_WARPGLASS_record");

  if (const std::filesystem::path cuda = folder / kCudaRecorderFile; exists(cuda)) {
    variables.push_back("CUDA_INJECTION64_PATH=" + cuda.string());
    variables.push_back("NVTX_INJECTION64_PATH=" + cuda.string());
    // NCCL loads only one, and the user's own comes first.
    if (std::getenv("NCCL_PROFILER_PLUGIN") == nullptr) variables.push_back("NCCL_PROFILER_PLUGIN=" + cuda.string());
  }
  if (request.snapshots) {
    // XLA builds its CUDA graphs node by node, where no statistics can be taken. The user's own flags come later, and
    // win.
    const char* flags = std::getenv("XLA_FLAGS");
    // Without a dash, it names a file of flags.
    if (flags == nullptr || *flags == '\0' || std::string_view(flags).find("--") != std::string_view::npos)
      variables.push_back(fmt::format("XLA_FLAGS=--xla_gpu_enable_command_buffer= {}", flags != nullptr ? flags : ""));
  }
  return variables;
}

}  // namespace wg::capture
