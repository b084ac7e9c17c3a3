// The recorded program's process.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace wg::capture {

struct Ending {
  int code = 0;
  int signal = 0;  // 0 if it exited by itself

  // As a shell reports it.
  int status() const { return signal != 0 ? 128 + signal : code; }
};

// One at a time. While it lives, SIGINT, SIGTERM and SIGHUP go to the child and not this process; insisting kills it.
class Child {
 public:
  // It shares this process's input and output. Throws if the program cannot be started.
  Child(const std::vector<std::string>& command, const std::vector<std::string>& environment);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  // Waits for it, so that a failure here never cuts the program short.
  ~Child();

  // Nothing while it runs.
  std::optional<Ending> poll();

 private:
  void reap(int options);

  int process_ = 0;
  std::optional<Ending> ending_;
};

}  // namespace wg::capture
