#include "capture/sources/program/fault_stop.h"

#include <utility>

namespace wg::capture {

void FaultStop::insist() {
  const auto now = std::chrono::steady_clock::now();
  if (!asked_at_) {
    asked_at_ = now;
    signal_all(SIGTERM);
  } else if (now - *asked_at_ > std::chrono::seconds(1) && !std::exchange(has_killed_, true)) {
    signal_all(SIGKILL);
  }
}

void FaultStop::signal_all(int signal) {
  for (const Descendant& process : child_.descendants()) has_signalled_ |= kill(process.id, signal) == 0;
}

}  // namespace wg::capture
