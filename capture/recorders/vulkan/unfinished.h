// Looks into the work that has not finished, so that the capture can say which pass the device is in.
#pragma once

#include "capture/recorders/vulkan/clock.h"
#include "capture/recorders/vulkan/queue.h"

namespace wg::layer {

// For one thread at a time.
class UnfinishedWork {
 public:
  explicit UnfinishedWork(const Driver& driver) : driver_(driver), clock_(driver) {}

  // After all that can be reported in full has been.
  void report(const std::vector<std::shared_ptr<Queue>>& queues, int64_t time_ns, bool is_lost);

 private:
  enum class Progress { Hidden, NotStarted, Copying, Started, Ended };
  Progress report_ran(const Queue& queue, const Execution& execution);

  const Driver& driver_;
  Clock clock_;
  std::vector<uint64_t> ticks_;
  bool had_work_ = false;
};

}  // namespace wg::layer
