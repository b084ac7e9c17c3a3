// The flags that choose what is kept of buffers, which `run` and `record` share.
#pragma once

#include "app/cli/flag_table.h"
#include "capture/store/value_options.h"

namespace wg::cli {

// The values of --buffers and --budget.
capture::Keep parse_keep(const std::string& text);
int64_t parse_budget(const std::string& text);

class ValueFlags {
 public:
  void add_to(const FlagTable& table);
  capture::ValueOptions options() const;

 private:
  std::string buffers_;
  std::string budget_;
  std::vector<std::string> only_;
};

}  // namespace wg::cli
