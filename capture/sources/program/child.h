// The recorded program's process, and the processes that descend from it.
#pragma once

#include <array>
#include <csignal>
#include <set>
#include <unordered_map>

#include "engine/base/process.h"

namespace wg::capture {

struct Descendant {
  int id = 0;
  std::string name;
  int64_t processor_ticks = 0;  // with those of the children that it has waited for
};

// One at a time. While it lives, SIGINT, SIGTERM and SIGHUP go to the program and not this process, and insisting kills
// it. One that comes before its start is held until then. This process adopts the program's orphans.
class Child {
 public:
  Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  // Waits for the program, so that a failure here never cuts it short.
  ~Child();

  // It shares this process's input and output. Throws if the program cannot be started.
  void start(const std::vector<std::string>& command, const std::vector<std::string>& environment);
  // Collects the endings of the program and of its orphans.
  void reap();

  int id() const { return id_; }
  // Nothing while it runs.
  std::optional<Ending> ending() const { return ending_of(id_); }
  // Known only of the program and its orphans.
  std::optional<Ending> ending_of(int process) const;
  // Those that still run.
  std::vector<Descendant> descendants() const;
  // Whether one of the three signals has come.
  static bool is_asked_to_stop();

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};

  int id_ = 0;
  std::unordered_map<int, Ending> endings_;
  std::set<int> unrelated_;  // children from before the start, such as a shell's `>(tee log)`
  std::array<struct sigaction, kSignals.size()> old_actions_{};
};

}  // namespace wg::capture
