// The barriers that lie in shared memory, which count threads and the bytes of bulk copies.
#pragma once

#include "engine/emulator/workgroup.h"

namespace wg::emulator::ptx {

class Mbarrier {
 public:
  // By its shared or generic address. Its state is kept beside shared memory, whose 8 bytes are opaque.
  static Mbarrier& at(Subgroup& warp, uint64_t address);

  void initialise(int64_t expected);
  // A phase completes when no thread and no byte is pending.
  void arrive(Subgroup& warp, int64_t count);
  void expect_bytes(int64_t bytes);
  void complete_bytes(Subgroup& warp, int64_t bytes);
  // Later phases expect so many fewer.
  void drop(int64_t count) { expected_ -= count; }
  // The work is complete for whoever sees the end of this phase.
  void track(Ticket ticket) { tickets_.push_back(ticket); }
  // Orders what the warp does next after all that has arrived.
  void acquire(Subgroup& warp);

  uint64_t phase() const { return phase_; }

 private:
  void complete_if_due();

  uint64_t key_ = 0;
  int64_t expected_ = 0;
  int64_t pending_ = 0;
  int64_t pending_bytes_ = 0;
  uint64_t phase_ = 0;
  std::vector<Ticket> tickets_;
  size_t finished_tickets_ = 0;         // Those of the phases that have ended.
  std::map<uint32_t, size_t> seen_by_;  // How many of those each warp has completed.
};

}  // namespace wg::emulator::ptx
