// Keeps the runs of one command buffer apart where it is submitted to several queues.
// Its timestamps and copies go to the same places in every run, so runs that overlapped would mix their results.
#pragma once

#include <map>
#include <memory>

#include "capture/recorders/vulkan/driver.h"

namespace wg::layer {

struct Queue;

// The highest value of each timeline semaphore.
using TimelineValues = std::map<VkSemaphore, uint64_t>;
// Shared by the runs of a command buffer that are pending together. It is set where they could not be kept apart.
using OverlapFlag = std::shared_ptr<std::atomic<bool>>;

// A run that is pending. It lasts until it, and the run that waits for it, have finished.
struct Turn {
  Turn(const Driver& owner, const Queue& on) : driver(owner), queue(&on) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  const Driver& driver;
  const Queue* queue;
  TimelineValues waits;                    // all that its queue has to wait for before it
  VkSemaphore semaphore = VK_NULL_HANDLE;  // signalled after it, a timeline with 1; null where there is one queue
  bool is_timeline = false;
  std::atomic<bool> is_submitted = false;
};

// What a command buffer remembers of its runs.
struct LastTurn {
  std::weak_ptr<Turn> turn;
  std::weak_ptr<std::atomic<bool>> has_overlap;
};

// For any number of threads.
class Turns {
 public:
  struct Taken {
    std::shared_ptr<Turn> awaited;  // may be null
    std::shared_ptr<Turn> own;
    OverlapFlag has_overlap;
  };

  explicit Turns(const Driver& driver) : driver_(driver) {}

  void add_queue(const Queue& queue);
  void add_timeline(VkSemaphore semaphore);
  void forget(VkSemaphore semaphore);

  // For each batch of a submit, in this order. Binary semaphores are ignored.
  void add_wait(const Queue& queue, VkSemaphore semaphore, uint64_t value);
  Taken take(LastTurn& last, const Queue& queue, const TimelineValues& signals);
  void add_signals(const Queue& queue, const TimelineValues& signals);

 private:
  struct Timeline {
    uint64_t promised = 0;  // the highest value that submitted work signals
    const Queue* signaller = nullptr;
  };

  std::shared_ptr<Turn> make_turn(const Queue& queue);
  bool can_wait_for(const Turn& turn, const Queue& queue);

  const Driver& driver_;
  std::mutex mutex_;
  std::map<VkSemaphore, Timeline> timelines_;
  std::map<const Queue*, TimelineValues> waits_;
};

}  // namespace wg::layer
