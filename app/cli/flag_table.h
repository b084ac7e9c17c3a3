// Gives a command the flags that a table of capture/sources/flags describes.
#pragma once

#include "app/cli/command.h"
#include "capture/sources/flags/flags.h"

namespace wg::cli {

class FlagTable {
 public:
  FlagTable(Command& command, std::vector<capture::FlagSection> sections)
      : command_(command), sections_(std::move(sections)) {}

  const capture::Flag& operator[](std::string_view name) const { return capture::find_flag(sections_, name); }

  template <typename Value>
  void bind(const std::string& name, Value& value) const {
    const capture::Flag& flag = (*this)[name];
    const std::string help = flag.fallback.empty() ? flag.help : flag.help + " (default: " + flag.fallback + ")";
    if constexpr (std::is_same_v<Value, bool>) {
      command_.flag(name, value, help);
    } else if constexpr (std::is_same_v<Value, std::string>) {
      flag.choices.empty() ? command_.option(name, value, help) : command_.choice(name, value, flag.choices, help);
    } else {
      command_.option(name, value, help);
    }
  }

 private:
  Command& command_;
  std::vector<capture::FlagSection> sections_;
};

}  // namespace wg::cli
