// Finds an outside tool and runs it as a child, so that its crash or hang is only a message.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/progress.h"

namespace wg::capture {

// The path in WARPGLASS_<NAME> (WARPGLASS_DXIL_SPIRV for "dxil-spirv"), or else on the PATH, or in the bin folder of
// $VULKAN_SDK or $CUDA_HOME (/usr/local/cuda). Throws if the variable names something that cannot be run.
std::optional<std::string> find_tool(std::string_view name);
// Throws "NAME is not installed: HOW_TO_GET_IT...".
std::string require_tool(std::string_view name, std::string_view how_to_get_it);

// 120 s, or WARPGLASS_TOOL_SECONDS.
std::chrono::milliseconds tool_time_limit();

struct ToolCall {
  std::vector<std::string> command;      // The program's path, then its arguments. No shell reads them.
  std::string folder;                    // Where it runs. Empty for here.
  std::vector<std::string> environment;  // "NAME=value" sets a variable, and "NAME" removes it.
  std::string title;                     // For progress and messages. Empty for the program's name.
  std::chrono::milliseconds time_limit = tool_time_limit();
};

struct ToolOutput {
  int status = 0;
  std::string out;
  std::string err;
};

// Its input is empty. `progress` is called several times a second; if it throws, the tool and its children are killed.
// Throws where the tool cannot start, is ended by a signal, or runs out of time. Safe on any thread.
ToolOutput run_tool(const ToolCall& call, const Progress& progress = no_progress);

// A private temporary folder for a tool's files, removed with them.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::string& folder() const { return folder_; }
  // Returns the file's path.
  std::string write(const std::string& name, std::string_view content) const;
  void link(const std::string& name, const std::string& target) const;
  // Nothing if there is no such file.
  std::optional<std::string> read(const std::string& name) const;

 private:
  std::string folder_;
};

}  // namespace wg::capture
