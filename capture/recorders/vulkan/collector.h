// Finds out which submitted work has finished, and has it reported. It never waits for the device under its lock.
#pragma once

#include <condition_variable>
#include <thread>

#include "capture/recorders/vulkan/results.h"
#include "capture/recorders/vulkan/unfinished.h"

namespace wg::layer {

// A thread of its own polls, for programs that never wait. The program's waits also collect before they return, so
// that all it has seen finish is in the spool even if its next call is _exit.
class Collector {
 public:
  Collector(const Driver& driver, Launches& launches);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector();

  void add_queue(std::shared_ptr<Queue> queue);
  bool is_any_label_chosen();

  // Null where there is none to be had.
  VkFence take_fence();
  VkCommandBuffer take_spare_tail(Queue& queue);

  // Before the driver gets them. A signal's serial comes as a count of these executions. Returns the last serial.
  int64_t expect(Queue& queue, std::vector<Execution> executions, const std::vector<Signal>& signals);
  // Afterwards, one or the other.
  void mark(Queue& queue, Mark mark);
  void cancel(Queue& queue, int64_t first_serial, const Mark& mark);

  void collect();
  // The program is using it again, so its last run has finished, whatever the fences say so far.
  void settle(const Recording& recording);
  void reached(VkSemaphore semaphore, uint64_t value);
  void forget(VkSemaphore semaphore);
  void lose_device();
  // Waits a while for snapshots in flight to give back their staging, and says whether any did.
  bool wait_for_room();
  // Waits for all that was submitted, for up to that long.
  void wait(int64_t patience_ns);
  // Ends the thread, which must not be in the driver while the process exits, and waits briefly for what is left.
  void finish();

 private:
  bool is_quiet() const;
  void run();
  void poll();
  void report_finished();
  void report_progress(bool is_lost);
  void recycle(Queue& queue, const Mark& mark);

  const Driver& driver_;
  Results results_;
  UnfinishedWork unfinished_{driver_};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::shared_ptr<Queue>> queues_;
  std::vector<VkFence> fences_;
  std::vector<VkFence> spare_fences_;
  int64_t serial_ = 0;
  int64_t snapshots_in_flight_ = 0;
  int64_t stalled_serial_ = 0;
  bool is_lost_ = false;
  bool is_idle_ = false;
  bool is_stopped_ = false;
  std::thread thread_;
};

}  // namespace wg::layer
