// One call to submit: it walks the command buffers, numbers their passes, and hands them to the collector.
#pragma once

#include "capture/recorders/vulkan/device.h"

namespace wg::layer {

class Submission {
 public:
  Submission(Device& device, Queue& queue, int64_t correlation)
      : device_(device), queue_(queue), correlation_(correlation) {}

  // For each batch, these four in this order.
  void add_wait(VkSemaphore semaphore, uint64_t value);
  // Returns a command buffer of the layer's that must follow it, or null.
  VkCommandBuffer add(VkCommandBuffer handle, bool may_follow);
  // Of a timeline semaphore. `follows_all` says that it comes after all that was added so far.
  void add_signal(VkSemaphore semaphore, uint64_t value, bool follows_all);
  // Returns the turns whose semaphores the batch must wait for and signal.
  std::vector<Turns::Taken> end_batch();

  // Before the driver is called. Returns the fence that the work should signal, or null if there is nothing to collect.
  VkFence announce();
  void conclude(VkResult result);

 private:
  void walk(const std::shared_ptr<Recording>& recording, const std::shared_ptr<Staging>& results, bool is_disturbed);
  void add_cargo(size_t first_execution, const Recording& recording);
  void add_pass(Execution& execution, const Recording& recording, size_t index);
  void number_passes();
  void announce_passes();
  bool has_results() const;
  VkCommandBuffer begin_tail();
  VkCommandBuffer move_results_aside(size_t first_execution, bool may_follow);

  Device& device_;
  Queue& queue_;
  int64_t correlation_;
  std::vector<Execution> executions_;
  std::vector<Id> launches_;  // of the passes that are admitted
  std::vector<spool::Submitted::Place> places_;
  std::vector<Signal> signals_;
  size_t batch_start_ = 0;  // in the executions
  TimelineValues batch_signals_;
  Losses losses_;
  Mark mark_{};
  int64_t first_serial_ = 0;
};

}  // namespace wg::layer
