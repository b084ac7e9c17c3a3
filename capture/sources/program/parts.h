// What a partial recording took, of all its processes, and how the capture says so.
#pragma once

#include <csignal>
#include <functional>
#include <set>

#include "capture/sources/program/part_options.h"
#include "capture/store/writer.h"

namespace wg::capture {

// One at a time. With --on-signal, it takes this process's SIGUSR1 while it lives.
class Parts {
 public:
  using Tell = std::function<void(const std::string&)>;

  // `tell` gets what the user should know at once.
  Parts(Writer& writer, PartOptions options, Tell tell);
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;
  ~Parts();

  const PartOptions& options() const { return options_; }
  static int64_t signal_count();
  // The others still count for a process that starts later.
  int64_t served_signals() const { return served_signals_; }

  // Tells the user of each signal that has come.
  void acknowledge_signals();
  void take(const spool::Part& part);
  void take(const spool::IterationCount& counted);
  // A pass whose iteration a recorder has stated.
  void take_numbered_pass(Id pass, int64_t iteration);
  // Of a process that has ended.
  void note_end(bool was_holding) { was_holding_ |= was_holding; }
  // The capture is written anew, without its oldest passes.
  void restart();

  // Why the part held no passes. Empty if it was reached, or the whole program was recorded.
  std::string why_empty() const;
  void conclude();

 private:
  std::string describe_part(std::string_view qualifier = {}) const;
  void set_first_iteration(int64_t iteration);

  Writer& writer_;
  PartOptions options_;
  Tell tell_;
  struct sigaction old_action_ {};
  int64_t acknowledged_signals_ = signal_count();
  int64_t served_signals_ = signal_count();
  bool has_begun_ = false;
  int64_t first_iteration_ = 0;
  int64_t iteration_count_ = 0;
  Id first_numbered_pass_ = INT64_MAX;
  std::set<std::pair<int64_t, int64_t>> taken_iterations_;
  bool has_expired_passes_ = false;
  bool was_holding_ = false;
};

// The request, with its times on the host's clock.
spool::PartRequest part_request(const PartOptions& options, int64_t origin_ns);

}  // namespace wg::capture
