#include "capture/recorders/frameworks/host_work.h"

#include <csignal>
#include <thread>

#include "capture/recorders/frameworks/cpython.h"

namespace wg::frameworks {

void HostWork::end_call(spool::Id lane, int64_t now_ns) {
  idle_since_ns_.store(now_ns, std::memory_order_relaxed);
  thread_local const void* const python_thread = cpython::running_thread();
  if (python_thread == nullptr || python_thread == python_thread_.load(std::memory_order_relaxed)) return;
  lane_ = lane;
  if (python_thread_.exchange(python_thread) == nullptr) std::thread(&HostWork::watch, this).detach();
}

void HostWork::watch() {
  using namespace std::chrono_literals;
  // A look takes the GIL, so short pauses are left alone, and long ones are looked at ever more rarely.
  constexpr int64_t kShortestNs = 1'500'000;
  constexpr int64_t kLooksToDouble = 4;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (int64_t seen_ns = 0; !is_stopped_; std::this_thread::sleep_for(gate_.is_open() ? 1ms : 20ms)) {
    const int64_t since_ns = idle_since_ns_;
    if (!gate_.is_open()) idle_since_ns_ = kInCall;
    if (!gate_.is_open() || since_ns == kInCall) continue;
    const int64_t start_ns = std::max(since_ns, seen_ns);
    if (spool::now_ns() - start_ns < std::max(kShortestNs, (start_ns - since_ns) / kLooksToDouble)) continue;
    try {
      const spool::Id origin = origins_.of_python_thread(python_thread_);
      seen_ns = spool::now_ns();
      if (origin != 0 && idle_since_ns_ == since_ns && !is_stopped_)
        spool_.add(spool::Event{.kind = "host",
                                .name = "Python",
                                .lane = lane_,
                                .start_ns = start_ns,
                                .duration_ns = seen_ns - start_ns,
                                .origin = origin});
    } catch (const std::exception&) {
      return;
    }
  }
}

}  // namespace wg::frameworks
