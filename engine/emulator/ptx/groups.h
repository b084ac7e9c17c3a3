// The groups into which a thread commits its asynchronous copies, and for which it waits in order.
#pragma once

#include "engine/emulator/workgroup.h"

namespace wg::emulator::ptx {

class CommitGroups {
 public:
  // Of a copy that is issued now.
  Ticket ticket(const Subgroup& warp);
  void commit() { ++committed_; }
  // Completes all groups but the latest `left`.
  void wait(Subgroup& warp, int lane, uint64_t left);
  // Gives those that are neither complete nor were given before, for an mbarrier to complete. Later copies get others.
  std::vector<Ticket> hand_over();

 private:
  struct Pending {
    Ticket ticket = 0;
    uint64_t group = 0;
    bool is_handed_over = false;
  };

  uint64_t committed_ = 0;
  std::vector<Pending> pending_;  // Oldest first.
};

// One thread's.
struct CopyGroups {
  static CopyGroups& of(Subgroup& warp, int lane);

  CommitGroups copies;
  CommitGroups bulk_reads;
  CommitGroups bulk_writes;
};

// Those of a bulk copy's reads and writes.
struct CopyTickets {
  Ticket read = 0;
  Ticket write = 0;
};
// One that signals an mbarrier has that one's. Any other has its thread's groups'.
CopyTickets tickets_of_bulk_copy(Subgroup& warp, int lane, std::optional<uint64_t> barrier);

}  // namespace wg::emulator::ptx
