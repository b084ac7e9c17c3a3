#include "capture/sources/program/environment.h"

#include <unistd.h>

#include <filesystem>
#include <map>

#include "engine/base/error.h"

namespace wg::capture {

std::vector<std::string> recording_environment(const spool::Request& request) {
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/warpglass";
  if (!exists(folder / "warpglass_layer.json"))
    throw system_failure("the recorders are missing: {} should hold them", folder.string());
  if (folder.string().find(':') != std::string::npos)
    throw system_failure("Vulkan's loader cannot load a layer from {}, whose path holds a colon", folder.string());

  std::map<std::string, std::string> variables;
  const auto set = [&](std::string_view entry) {
    const size_t equals = entry.find('=');
    if (equals != std::string_view::npos) variables[std::string(entry.substr(0, equals))] = entry.substr(equals + 1);
  };
  const auto put_first = [&](const std::string& name, const std::string& item) {
    std::string& list = variables[name];
    list = list.empty() ? item : item + ":" + list;
  };
  for (char** entry = environ; *entry != nullptr; ++entry) set(*entry);
  set(spool::to_environment(request));
  // The loader ignores the first of these where the second is set.
  put_first("VK_ADD_LAYER_PATH", folder);
  if (variables.contains("VK_LAYER_PATH")) put_first("VK_LAYER_PATH", folder);
  put_first("VK_INSTANCE_LAYERS", "VK_LAYER_WARPGLASS_record");

  if (const std::filesystem::path cuda = folder / "libwarpglass_cuda.so"; exists(cuda)) {
    variables["CUDA_INJECTION64_PATH"] = cuda;
    variables["NVTX_INJECTION64_PATH"] = cuda;
  }

  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace wg::capture
