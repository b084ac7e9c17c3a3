// Decides how long to wait for the processes that outlive the program, such as daemons and a launcher's workers.
#pragma once

#include <functional>

#include "capture/sources/program/child.h"

namespace wg::capture {

// "python (4711), sleep (4712)", shortened where there are many.
std::string list_names(const std::vector<Descendant>& processes);

class Leftovers {
 public:
  Leftovers(const Child& child, std::function<void(const std::string&)> tell) : child_(child), tell_(std::move(tell)) {}

  // For after the program's end. Any process that computes may yet turn to the GPU, but an idle one without a recorder,
  // such as an ssh-agent, may stay for days. Once this is false it stays so.
  bool are_worth_waiting_for(bool has_recorded_process);
  // Those that were running when the wait was given up.
  const std::vector<Descendant>& abandoned() const { return processes_; }

 private:
  using Clock = std::chrono::steady_clock;

  const Child& child_;
  std::function<void(const std::string&)> tell_;
  std::optional<Clock::time_point> since_;
  std::optional<Clock::time_point> asked_to_stop_at_;
  Clock::time_point next_look_at_;
  Clock::time_point busy_at_;
  int64_t ticks_when_busy_ = 0;
  std::vector<Descendant> processes_;
  bool has_told_ = false;
  bool is_over_ = false;
};

}  // namespace wg::capture
