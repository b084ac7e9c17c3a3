// Notices the program's processes that use a GPU with no recorder, since they were started without its environment.
#pragma once

#include <chrono>
#include <map>

#include "capture/sources/program/child.h"

namespace wg::capture {

class UnrecordedProcesses {
 public:
  // Call it often: it looks only when enough time has passed.
  void look(const Child& child);
  std::vector<Descendant> found() const;

 private:
  std::chrono::steady_clock::time_point next_look_at_;
  std::map<int, Descendant> found_;
};

}  // namespace wg::capture
