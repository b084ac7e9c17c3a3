// One of the program's queues, and the work on it whose results have yet to be read.
#pragma once

#include <deque>

#include "capture/recorders/vulkan/labels.h"
#include "capture/recorders/vulkan/recording.h"
#include "capture/recorders/vulkan/statistics/carrier.h"

namespace wg::layer {

// One run of consecutive items of a recording. Secondaries cut their primary into several.
struct Execution {
  // A pass or a transfer.
  struct Step {
    int64_t number = 0;  // of a pass; of a transfer, that of the pass before it
    Id scope = 0;
    bool is_pass = false;
    bool is_admitted = true;  // to the part that is recorded
    bool wants_values = false;
  };

  std::shared_ptr<Recording> recording;
  std::shared_ptr<Staging> results;    // null if there was no room for them
  std::shared_ptr<const Cargo> cargo;  // of a primary, where statistics are asked for
  size_t next_item = 0;
  size_t end_item = 0;
  uint32_t first_timestamp = 0;
  uint32_t end_timestamp = 0;

  std::vector<Step> steps;
  size_t next_step = 0;
  std::unordered_map<size_t, std::shared_ptr<Launch>> late_launches;  // by item
  int64_t correlation = 0;
  int64_t submit_ns = 0;
  bool is_disturbed = false;
  OverlapFlag has_overlap;  // null unless the recording is of simultaneous use
  int64_t serial = 0;       // in the order of submission to its device

  bool may_overlap() const { return has_overlap && *has_overlap; }
};

// A value of a timeline semaphore that the program can see only after the executions up to `serial` have finished.
struct Signal {
  VkSemaphore semaphore;
  uint64_t value;
  int64_t serial;
};

// A fence of the layer's own that follows the executions up to `serial`, and its command buffers among them.
struct Mark {
  VkFence fence;
  int64_t serial;
  std::vector<VkCommandBuffer> tails;
  std::vector<std::shared_ptr<Turn>> turns;  // whose semaphores those executions use
};

struct Queue {
  uint32_t family = 0;
  uint32_t index = 0;
  Name name;

  // The program uses a queue from one thread at a time.
  Id lane = 0;
  Labels labels;
  VkCommandPool tail_pool = VK_NULL_HANDLE;

  // The collector guards these.
  std::deque<Execution> executions;
  std::deque<Signal> signals;
  std::deque<Mark> marks;
  std::vector<VkCommandBuffer> spare_tails;
  int64_t finished_serial = 0;
  int64_t last_end_ns = 0;
};

}  // namespace wg::layer
