// Turns one process's allocations and frees, in the order in which they happened, into the capture's rows.
#pragma once

#include "capture/store/allocations.h"

namespace wg::capture {

class Writer;

// It holds what is live, and what has come since the last flush.
class AllocationLog {
 public:
  explicit AllocationLog(Writer& writer) : writer_(writer) {}

  // Times that tie or run backwards are moved just past the one before. An allocation over live ones ends those.
  // One of the driver's that has no buffer gets a new one. A pool's block gets the buffer that it lies in.
  void allocate(Allocation allocation, const std::string& library = {});
  // Ends those that start in the range.
  void free(MemoryLevel level, int64_t address, int64_t size, int64_t time_ns);
  // The same two for the driver's memory that has only a handle.
  void allocate_handle(int64_t handle, Allocation allocation);
  void free_handle(int64_t handle, int64_t time_ns);
  void refuse(Refusal refusal);

  // Of the pool's live block around the address. An empty module stands for that of the block around `owner`.
  void state_purpose(int64_t address, const std::string& kind, const std::string& module, int64_t owner);

  // While this is off, an allocation is written only if it is still live when this is next switched on.
  void set_keeping(bool is_keeping);
  void flush();

 private:
  struct Live {
    Allocation allocation;  // Without an id until it is written.
    const Purpose* purpose = nullptr;
  };
  using LiveMap = std::map<int64_t, Live>;

  LiveMap& live_at(MemoryLevel level) { return level == MemoryLevel::Driver ? driver_ : blocks_; }
  static LiveMap::iterator first_ending_after(LiveMap& live, int64_t address);
  int64_t next_time(int64_t time_ns);
  void begin(LiveMap& live, int64_t key, Allocation allocation, const Purpose& purpose);
  LiveMap::iterator end(LiveMap& live, LiveMap::iterator entry, int64_t time_ns);
  void place_in_pool(Allocation& block);
  void set_purpose(Live& live, const Purpose& purpose);
  Id insert(const Allocation& allocation);

  struct Unwritten {
    Live* live = nullptr;
    Allocation ended;  // Once it is live no more.
  };

  Writer& writer_;
  LiveMap driver_;  // By address, as is the next.
  LiveMap blocks_;
  LiveMap handles_;
  std::map<int64_t, Unwritten> unwritten_;  // By start.
  std::map<Purpose, Id> purposes_;
  int64_t buffer_count_ = 0;
  int64_t latest_ns_ = -1;
  int64_t kept_until_ns_ = INT64_MAX;
};

}  // namespace wg::capture
