// Which accesses happen before which, by barriers, releases and acquires. It is a vector clock for each subgroup.
#pragma once

#include <algorithm>

#include "engine/emulator/workgroup.h"

namespace wg::emulator {

// Who made an access, and when.
struct Stamp {
  uint32_t workgroup = 0;  // Counted from 1 in the order of their runs. 0 where there was no access.
  uint32_t time = 0;
  Pc pc = 0;
  uint32_t thread = 0;
  Ticket ticket = 0;
};

class Ordering {
 public:
  void start(Workgroup& workgroup);
  void barrier(Workgroup& workgroup, std::span<const Arrival> arrivals);
  void subgroup_barrier(const Subgroup& subgroup, Mask lanes);
  void exchange(const Subgroup& subgroup, Mask lanes);
  // One lane's release or acquire counts for its whole subgroup.
  void release(const Subgroup& subgroup, uint64_t key);
  void acquire(const Subgroup& subgroup, uint64_t key);
  // Workgroups that release and acquire at one place in global memory form a team, and teams that share a workgroup are
  // one. Within a team, any release is taken to pair with any later acquire.
  void release_to_others(uint64_t address);
  void acquire_from_others(uint64_t address);

  void complete(const Subgroup& subgroup, Ticket ticket, Mask lanes);
  // Whichever thread makes it, since the writer may do so before a barrier, and the reader after one.
  void proxy_fence() { proxy_fence_ = ++now_; }
  bool is_before_proxy_fence(const Stamp& write) const { return write.time < proxy_fence_; }

  Stamp stamp(Pc pc, uint32_t thread, Ticket ticket = 0) const {
    return {static_cast<uint32_t>(ids_.size()), now_, pc, thread, ticket};
  }
  ThreadId thread_of(const Stamp& stamp) const { return {ids_[stamp.workgroup - 1], id_of(stamp.thread, block_)}; }
  uint32_t subgroup_of(uint32_t thread) const { return thread >> lane_bits_; }

  // Whether an access is ordered before what a thread of this workgroup does now.
  bool is_before(const Stamp& earlier, uint32_t thread) const {
    if (earlier.workgroup != ids_.size())
      return earlier.workgroup == 0 || (has_acquired_ && earlier.time < releases_[earlier.workgroup - 1] &&
                                        team_of(earlier.workgroup) == team_of(ids_.size()));
    if (earlier.ticket != 0) return is_complete(earlier.ticket, thread);
    if (earlier.time < full_barrier_ || earlier.thread == thread) return true;
    const uint32_t theirs = subgroup_of(earlier.thread);
    const uint32_t ours = subgroup_of(thread);
    if (earlier.time < clocks_[ours][theirs]) return true;
    return theirs == ours && earlier.time < std::min(lane_barriers_[earlier.thread], lane_barriers_[thread]);
  }

  // Lanes that have passed values since a read have finished that read, though their writes may not be seen yet.
  bool is_read_before(const Stamp& read, uint32_t thread) const {
    if (is_before(read, thread)) return true;
    return read.workgroup == ids_.size() && read.ticket == 0 && subgroup_of(read.thread) == subgroup_of(thread) &&
           read.time < std::min(exchanges_[read.thread], exchanges_[thread]);
  }

 private:
  using Clock = std::vector<uint32_t>;  // By subgroup: its accesses before this time are known to be done.

  // Some lanes of a subgroup have waited for a ticket. The stamp is that of the first.
  struct Completion {
    Stamp stamp;
    Mask lanes = 0;
  };

  uint32_t team_of(uint32_t workgroup) const;
  void join_team(uint32_t other);
  bool is_complete(Ticket ticket, uint32_t thread) const;
  void join(Clock& into, const Clock& other) const;

  Dim3 block_{};
  int lane_bits_ = 0;
  std::vector<Dim3> ids_;
  std::vector<uint32_t> releases_;                    // By workgroup, the time of its last.
  mutable std::vector<uint32_t> teams_;               // By workgroup: an earlier one of its team, or itself.
  std::unordered_map<uint64_t, uint32_t> releasers_;  // By place, the first.
  bool has_acquired_ = false;
  uint32_t now_ = 0;
  uint32_t full_barrier_ = 0;
  uint32_t proxy_fence_ = 0;
  std::vector<std::vector<Completion>> completions_;  // By ticket.
  std::vector<Clock> clocks_;
  std::vector<uint32_t> lane_barriers_;  // By thread, the time of its last subgroup barrier.
  std::vector<uint32_t> exchanges_;      // And of its last exchange.
  std::unordered_map<uint64_t, Clock> keys_;
};

}  // namespace wg::emulator
