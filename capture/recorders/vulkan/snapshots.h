// Records the copies or the statistics of a pass's bindings, just before and after it, into its command buffer.
#pragma once

#include "capture/recorders/vulkan/collector.h"
#include "capture/recorders/vulkan/statistics/bound_state.h"

namespace wg::layer {

// For one command buffer at a time.
class Snapshots {
 public:
  struct Context {
    const Calls& vk;
    VkCommandBuffer commands;
    Recording& recording;
    Collector& collector;
    const Addresses& addresses;
    Summariser& summariser;
    const BoundState* bound;  // null where the device is to take no statistics
  };

  void before(const Context& context, const Launch& launch, PassDetail& detail);
  void after(const Context& context, const Launch& launch, PassDetail& detail);
  // A pass without snapshots ran.
  void forget_written(const Launch& launch);
  // Something ran that may have written anywhere.
  void forget_all() { fresh_.clear(); }

 private:
  // Bytes of a buffer that have not been written since they were copied or summed up.
  struct Fresh {
    const Memory* memory;
    int64_t offset;
    int64_t size;
    Place place;
    const SummaryPlan* plan;  // null for a copy. The recording holds its launch.
  };

  class Reader;
  // A range to copy, and where to say how that went.
  struct Wanted {
    Range range;
    bool is_written;
    bool can_copy;
    bool is_optional;
    Copy* copy;
    const SummaryPlan* plan = nullptr;
  };

  static std::vector<Wanted> list_wanted(const Context& context, const Launch& launch, PassDetail& detail);
  void copy_before(const Context& context, const Wanted& wanted, int64_t& left_bytes, Reader& reader);
  void summarise_before(const Context& context, const Wanted& wanted, Reader& reader);
  std::optional<Place> find_fresh_copy(const Range& range, int64_t size) const;
  std::optional<Place> find_fresh_summary(const Range& range, const SummaryPlan& plan) const;
  void add_fresh(const Range& range, const Place& place, const SummaryPlan* plan = nullptr);

  std::vector<Fresh> fresh_;
};

}  // namespace wg::layer
