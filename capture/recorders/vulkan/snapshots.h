// Records the copies of a pass's bindings, just before and after it, into its command buffer.
#pragma once

#include "capture/recorders/vulkan/collector.h"

namespace wg::layer {

// For one command buffer at a time.
class Snapshots {
 public:
  struct Context {
    const Calls& vk;
    VkCommandBuffer commands;
    Staging& staging;
    std::set<Lifetime::Hold>& holds;
    Collector& collector;
    const Addresses& addresses;
  };

  void before(const Context& context, const Launch& launch, PassDetail& detail);
  void after(const Context& context, const Launch& launch, const PassDetail& detail);
  // A pass without snapshots ran.
  void forget_written(const Launch& launch);
  // Something ran that may have written anywhere.
  void forget_all() { fresh_.clear(); }

 private:
  // Bytes of a buffer that have not been written since they were copied.
  struct Fresh {
    const Memory* memory;
    int64_t offset;
    Place place;
  };

  class Copier;
  // A range to copy, and where to say how that went.
  struct Wanted {
    Range range;
    bool is_written;
    bool can_copy;
    bool is_optional;
    Copy* copy;
  };

  void copy_before(const Context& context, const Wanted& wanted, int64_t& left_bytes, Copier& copier);
  std::optional<Place> find_fresh(const Range& range, int64_t size) const;
  void add_fresh(const Range& range, const Place& place);

  std::vector<Fresh> fresh_;
};

}  // namespace wg::layer
