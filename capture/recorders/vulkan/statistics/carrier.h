// Carries statistics from one submit to later ones, so that a buffer which nothing has written is not read again.
#pragma once

#include "capture/recorders/vulkan/statistics/footprint.h"

namespace wg::layer {

struct Queue;

// What summary.comp wrote, once the run that took it has been read.
struct CarriedSummary {
  SummaryPlan plan;
  std::vector<std::byte> results;
  std::atomic<bool> is_read = false;
  const Queue* queue = nullptr;
  int use_count = 0;
};

// Of one run of a command buffer. It lasts until that has been read.
class Cargo {
 public:
  // The results at the place, or those that stand for them.
  std::span<const std::byte> results(const Staging& staging, const Place& place) const;
  // Once the run has finished.
  void keep_outputs(const Staging& staging) const;

 private:
  friend class Carrier;
  std::map<Place, std::shared_ptr<CarriedSummary>> received_;
  std::map<Place, std::shared_ptr<CarriedSummary>> outputs_;
};

// For one device, and any number of threads. Each queue's calls come in the order of its work.
class Carrier {
 public:
  // For a command buffer that is about to be submitted, and whose last run has been read. It sets its inputs' grids.
  std::shared_ptr<const Cargo> take(const Queue& queue, const Footprint& footprint, const Staging& staging);
  // Work that may write anywhere, and whose end will not be seen.
  void take_unfollowed(const Queue& queue);
  // The queue waits for a timeline, so work that is submitted later may run first.
  void hold(const Queue& queue);
  void forget_all();

 private:
  struct Known {
    std::shared_ptr<Memory> memory;
    std::shared_ptr<CarriedSummary> summary;
  };
  struct Backlog {
    std::weak_ptr<const Cargo> last;
    bool has_unfollowed = false;  // since the last
    std::weak_ptr<const Cargo> last_held;
    bool is_next_held = false;
  };

  std::shared_ptr<CarriedSummary> find(const Queue& queue, const Reading& reading);
  bool is_another_busy(const Queue& queue) const;

  std::mutex mutex_;
  std::map<std::pair<const Memory*, int64_t>, Known> known_;  // by offset
  std::map<const Queue*, Backlog> backlogs_;
};

}  // namespace wg::layer
