#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <mutex>

#include "app/cli/output.h"
#include "engine/base/error.h"

namespace wg::cli {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<bool> interrupted = false;
std::atomic<bool> line_shown = false;

void catch_signals() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

// Work may report from several threads, and far more often than anyone can read.
class Throttle {
 public:
  bool admits(std::string_view stage, bool last) {
    constexpr auto kInterval = std::chrono::milliseconds(100);
    const std::scoped_lock lock(mutex_);
    if (stage == stage_ && !last && Clock::now() - shown_at_ < kInterval) return false;
    stage_ = stage;
    shown_at_ = Clock::now();
    return true;
  }

 private:
  std::mutex mutex_;
  std::string stage_;
  Clock::time_point shown_at_;
};

}  // namespace

Progress make_progress(const std::string& mode) {
  const bool lines = mode == "lines";
  const bool shown = lines || (mode == "auto" && isatty(STDERR_FILENO) != 0);
  return [=, throttle = std::make_shared<Throttle>()](std::string_view stage, int64_t done, int64_t total) {
    static std::once_flag caught;
    std::call_once(caught, catch_signals);
    if (interrupted) throw Error(Cause::Interrupted, "interrupted");
    if (!shown || !throttle->admits(stage, done == total)) return;
    std::string text;
    if (lines) {
      text = fmt::format("progress\t{}\t{}\t{}\n", printable(stage), done, total);
    } else {
      text = "\r\x1b[K" + printable(stage);
      if (total > 0) text += fmt::format(" {:.0f}%", 100 * static_cast<double>(done) / static_cast<double>(total));
      line_shown = true;
    }
    write_errors(text);
  };
}

void clear_progress() {
  if (line_shown.exchange(false)) write_errors("\r\x1b[K");
}

}  // namespace wg::cli
