// The one way to start another program.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/error.h"

namespace wg {

struct Ending {
  int code = 0;
  int signal = 0;  // 0 if it exited by itself

  static Ending from_wait_status(int status);
  // As a shell reports it.
  int status() const { return signal != 0 ? 128 + signal : code; }
};

struct ProcessOptions {
  enum class Signals {
    Inherited,  // Those that are ignored or blocked here stay so.
    Default,
    DefaultWithoutCtrlC,  // SIGINT is blocked as well as ignored, which holds even if the program installs a handler.
  };

  std::vector<std::string> command;      // A path or a name on the PATH, then the arguments. No shell reads them.
  std::vector<std::string> environment;  // Changes: "NAME=value" sets a variable, and "NAME" removes it.
  std::string folder;                    // Where it runs. Empty for here.
  // Its standard streams. -1 shares this process's.
  int input = -1;
  int output = -1;
  int errors = -1;
  bool has_own_group = false;  // which keeps it from the terminal's signals
  Signals signals = Signals::Default;
  Cause cause_of_failure = Cause::System;  // if it cannot be started
};

// Returns its id, for a caller that reaps it. Safe on any thread.
int start_process(const ProcessOptions& options);

// A child that is killed, if it still runs, when this goes. Until then its id cannot pass to another process.
class ChildProcess {
 public:
  explicit ChildProcess(const ProcessOptions& options) : id_(start_process(options)) {}
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Nothing if it still runs after that long.
  std::optional<Ending> wait_for(std::chrono::milliseconds time) const;
  void send(int signal) const;
  // For one that has its own group.
  void send_to_group(int signal) const;

 private:
  int id_;
};

}  // namespace wg
