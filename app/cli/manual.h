// The manual page and the shells' completion, which the build writes from the commands' own help.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wg::cli {

struct OptionHelp {
  std::vector<std::string> names;  // None for a positional one.
  std::string value;               // "TEXT", "N", "FILE" or "on|off"; empty for a flag.
  std::string text;
  bool is_required = false;
};

struct CommandHelp {
  std::string name;
  std::string text;
  std::vector<OptionHelp> options;
};

// `warpglass write-manual man|bash|zsh FILE`
inline constexpr std::string_view kManualCommand = "write-manual";
int write_manual(const std::vector<CommandHelp>& commands, std::string_view version, std::string_view form,
                 const std::string& path);

}  // namespace wg::cli
