// The flags by which `record` takes part of a long job.
#pragma once

#include "app/cli/flag_table.h"
#include "capture/sources/program/part_options.h"

namespace wg::cli {

class PartFlags {
 public:
  void add_to(const FlagTable& table);
  capture::PartOptions options() const;

 private:
  std::string iterations_;
  std::string delay_;
  std::string duration_;
  std::string range_;
  bool follows_profiler_api_ = false;
  std::optional<int64_t> on_signal_;
  std::string last_;
};

// "3:7", "3:", ":7" or "3", as the first and the last. `thing` is what the flag counts, such as "pass".
std::pair<int64_t, int64_t> parse_first_and_last(std::string_view flag, std::string_view text, std::string_view thing);

}  // namespace wg::cli
