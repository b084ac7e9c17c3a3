// Notes where a Python program is while it makes no calls of the driver, so that the device's idle time gets a line.
#pragma once

#include <atomic>

#include "capture/recorders/frameworks/origins.h"
#include "capture/recorders/spool/gate.h"

namespace wg::frameworks {

// It watches the Python thread that called the driver last, from a thread of its own. It must never be destroyed.
class HostWork {
 public:
  HostWork(spool::Writer& spool, const spool::Gate& gate, Origins& origins)
      : spool_(spool), gate_(gate), origins_(origins) {}

  // Around each call that is recorded. `lane` is the calling thread's.
  void begin_call() { idle_since_ns_.store(kInCall, std::memory_order_relaxed); }
  void end_call(spool::Id lane, int64_t now_ns);
  void stop() { is_stopped_ = true; }

 private:
  static constexpr int64_t kInCall = INT64_MAX;

  void watch();

  spool::Writer& spool_;
  const spool::Gate& gate_;
  Origins& origins_;
  std::atomic<int64_t> idle_since_ns_ = kInCall;
  std::atomic<const void*> python_thread_ = nullptr;
  std::atomic<spool::Id> lane_ = 0;
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace wg::frameworks
