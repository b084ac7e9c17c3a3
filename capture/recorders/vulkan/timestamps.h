// The timestamps that the layer puts into a command buffer, and the two ways in which they come back.
#pragma once

#include "capture/recorders/vulkan/staging.h"

namespace wg::layer {

enum class Readback {
  None,
  // The host reads and resets the queries. It costs the device nothing, and shows how far unfinished work has come.
  Host,
  // The command buffer resets them and copies them into its staging, so it can run again before anyone has looked.
  Copied,
};

Readback choose_readback(const Driver& driver, uint32_t family, bool is_simultaneous);

class QueryPool {
 public:
  static constexpr uint32_t kBlockSize = 128;
  struct Block {
    VkQueryPool pool;
    uint32_t first;
  };

  QueryPool(const Driver& driver, Readback readback) : driver_(driver), readback_(readback) {}
  QueryPool(const QueryPool&) = delete;
  QueryPool& operator=(const QueryPool&) = delete;
  ~QueryPool();

  const Driver& driver() const { return driver_; }
  Readback readback() const { return readback_; }
  std::optional<Block> take();
  void give_back(Block block);

 private:
  const Driver& driver_;
  Readback readback_;
  std::mutex mutex_;
  std::vector<VkQueryPool> pools_;
  std::vector<Block> spare_;
};

// Numbered from 0 in the order of writing. Ranges leave out their end.
class Timestamps {
 public:
  explicit Timestamps(QueryPool* pool) : pool_(pool) {}  // null where the queue has none
  Timestamps(const Timestamps&) = delete;
  Timestamps& operator=(const Timestamps&) = delete;
  ~Timestamps();

  Readback readback() const { return pool_ == nullptr ? Readback::None : pool_->readback(); }
  uint32_t count() const { return count_; }
  // Records one that is taken when all earlier commands have finished.
  bool write(VkCommandBuffer commands, Staging& staging);
  // Records the copying of those not yet copied, and says whether there were any.
  bool copy_out(VkCommandBuffer commands, const Staging& staging);

  // Gives as many as have been taken. `results` holds the copied ones.
  void read(uint32_t begin, uint32_t end, const Staging* results, std::vector<uint64_t>& ticks) const;
  // Readies them to be taken again.
  void reset(uint32_t begin, uint32_t end) const;

 private:
  struct Part {
    QueryPool::Block block;
    Place place;
  };

  // Calls visit(part, first within it, count) until it returns false.
  template <typename Visit>
  void for_each_run(uint32_t begin, uint32_t end, Visit visit) const;

  QueryPool* pool_;
  std::vector<Part> parts_;
  uint32_t count_ = 0;
  uint32_t copied_ = 0;
};

}  // namespace wg::layer
