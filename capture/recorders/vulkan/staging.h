// Host-visible memory, bounded and reused, into which the device writes timestamps, grids, statistics and snapshots.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "capture/recorders/vulkan/driver.h"

namespace wg::layer {

class StagingPool {
 public:
  class Slab;
  struct Block {
    std::shared_ptr<Slab> slab;
    int64_t offset = 0;
    int64_t size = 0;
  };

  explicit StagingPool(const Driver& driver);

  const Driver& driver() const { return driver_; }
  // Small blocks may go a little past the limit, so that snapshots do not crowd out times.
  std::optional<Block> take(int64_t least_size);
  void give_back(Block block);
  bool is_half_full() const { return lent_bytes_ > limit_bytes_ / 2; }

 private:
  const Driver& driver_;
  int64_t limit_bytes_ = 0;
  std::atomic<int64_t> allocated_bytes_ = 0;
  std::atomic<int64_t> lent_bytes_ = 0;
  std::mutex mutex_;
  std::multimap<int64_t, Block> spare_;  // by size
};

// A range of a Staging, and of its clones.
struct Place {
  size_t block = 0;
  int64_t offset = 0;
  int64_t size = 0;

  auto operator<=>(const Place&) const = default;
};

// The ranges that one command buffer writes.
class Staging {
 public:
  struct Target {
    VkBuffer buffer;
    VkDeviceSize offset;
  };

  explicit Staging(StagingPool& pool) : pool_(pool) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() { clear(); }

  bool empty() const { return parts_.empty(); }
  void clear();
  std::optional<Place> reserve(int64_t size, int64_t alignment = 16);
  Target target(const Place& place) const;
  // For the device to read after the next submit. Null where the memory is not coherent.
  std::byte* writable(const Place& place) const;

  // Records the barrier after which the host, and clone's copies, can read what was written.
  void publish(VkCommandBuffer commands) const;
  // Records a copy of everything, so that the command buffer can run again before it is read. Null if there is no room.
  std::shared_ptr<Staging> clone(VkCommandBuffer commands) const;

  // Once the device has finished, and before `bytes`.
  void invalidate() const;
  std::span<const std::byte> bytes(const Place& place) const;

 private:
  struct Part {
    StagingPool::Block block;
    int64_t used = 0;
  };

  StagingPool& pool_;
  std::vector<Part> parts_;
};

}  // namespace wg::layer
