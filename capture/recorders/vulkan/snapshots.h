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

  Snapshots() = default;
  explicit Snapshots(Footprint& footprint) : footprint_(&footprint) {}

  void before(const Context& context, const Launch& launch, PassDetail& detail);
  void after(const Context& context, const Launch& launch, PassDetail& detail);
  // A pass without snapshots ran.
  void forget_written(const Launch& launch);
  void forget_written(const Transfer& transfer);
  // Something ran that may have written anywhere.
  void forget_all();
  void end();

 private:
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
  std::optional<Place> reserve_grid(const Context& context, const Range& range, const SummaryPlan& plan) const;
  void forget(const Resource& resource, int64_t begin, int64_t end);
  std::optional<Place> find_fresh_copy(const Range& range, int64_t size) const;
  std::optional<Place> find_fresh_summary(const Range& range, const SummaryPlan& plan) const;
  void add_fresh(const Range& range, const Place& place, const SummaryPlan* plan = nullptr);

  std::vector<Reading> fresh_;      // whose bytes have not been written since
  Footprint* footprint_ = nullptr;  // where statistics are asked for
};

}  // namespace wg::layer
