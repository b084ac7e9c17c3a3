// Ends a recorded program at its first fault, for `--stop-on fault`.
#pragma once

#include <chrono>

#include "capture/sources/program/child.h"

namespace wg::capture {

class FaultStop {
 public:
  explicit FaultStop(const Child& child) : child_(child) {}

  // Asks all the program's processes to end, and a second later kills those that have not. Call it again and again.
  void insist();
  // Whether any of the program was still running.
  bool has_ended_program() const { return has_signalled_; }

 private:
  void signal_all(int signal);

  const Child& child_;
  std::optional<std::chrono::steady_clock::time_point> asked_at_;
  bool has_signalled_ = false;
  bool has_killed_ = false;
};

}  // namespace wg::capture
