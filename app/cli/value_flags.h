// The flags that choose what is kept of buffers, which `run` and `record` share.
#pragma once

#include "app/cli/command.h"
#include "capture/store/value_options.h"

namespace wg::cli {

class ValueFlags {
 public:
  explicit ValueFlags(std::string by_default) : buffers_(std::move(by_default)) {}
  // `names` says what --only matches.
  void add_to(Command& command, const std::string& names);
  capture::ValueOptions options() const;

 private:
  std::string buffers_;
  std::string budget_ = "2GiB";
  std::vector<std::string> only_;
};

}  // namespace wg::cli
