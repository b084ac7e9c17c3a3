// Keeps the user's own files that a recording's stacks name, so that they can be shown on any machine.
#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "capture/store/writer.h"

namespace wg::capture {

class UserSources {
 public:
  bool is_wanted = false;

  // Each file is read when it is first named. One that has changed since the program started is left out, as is one
  // that is gone, is large or is no text.
  void keep(Writer& writer, const Stack& stack);
  // For a capture that is written anew: the files as they were.
  void keep_again(Writer& writer) const;

 private:
  std::filesystem::file_time_type started_ = std::filesystem::file_time_type::clock::now();
  std::set<std::string> seen_;
  std::map<std::string, std::string> texts_;
  int64_t kept_bytes_ = 0;
};

}  // namespace wg::capture
