// Keeps other threads from launching into a context while one kernel's counters are read. CUPTI counts whichever kernel
// comes next, on any thread. Other contexts go on, since a kernel here may be waiting for one of theirs.
#pragma once

#include <cuda.h>

#include <map>
#include <mutex>
#include <shared_mutex>

namespace wg::cuda_recorder {

// For any number of threads. Each enters when its call of the driver does.
class LaunchGate {
 public:
  void enter_with_others(CUcontext context);
  void enter_alone(CUcontext context);
  // Does nothing on a thread that has not entered.
  static void leave();

 private:
  std::shared_mutex& gate_of(CUcontext context);

  std::mutex mutex_;
  std::map<CUcontext, std::shared_mutex> gates_;
};

}  // namespace wg::cuda_recorder
