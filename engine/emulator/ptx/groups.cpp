#include "engine/emulator/ptx/groups.h"

#include <algorithm>

#include "engine/emulator/ptx/mbarriers.h"

namespace wg::emulator::ptx {

Ticket CommitGroups::ticket(const Subgroup& warp) {
  if (pending_.empty() || pending_.back().group != committed_ || pending_.back().is_handed_over)
    pending_.push_back({warp.new_ticket(), committed_});
  return pending_.back().ticket;
}

void CommitGroups::wait(Subgroup& warp, int lane, uint64_t left) {
  const auto end = std::ranges::find_if(pending_, [&](const Pending& one) { return one.group + left >= committed_; });
  for (auto one = pending_.begin(); one != end; ++one) warp.complete(one->ticket, Mask{1} << lane);
  pending_.erase(pending_.begin(), end);
}

std::vector<Ticket> CommitGroups::hand_over() {
  std::vector<Ticket> tickets;
  for (auto one = pending_.rbegin(); one != pending_.rend() && !one->is_handed_over; ++one) {
    one->is_handed_over = true;
    tickets.push_back(one->ticket);
  }
  return tickets;
}

CopyGroups& CopyGroups::of(Subgroup& warp, int lane) {
  auto& threads = warp.workgroup().state<std::vector<CopyGroups>>();
  threads.resize(warp.workgroup().thread_count());
  return threads[warp.local_index(lane)];
}

CopyTickets tickets_of_bulk_copy(Subgroup& warp, int lane, std::optional<uint64_t> barrier) {
  if (barrier) {
    const Ticket ticket = warp.new_ticket();
    Mbarrier::at(warp, *barrier).track(ticket);
    return {ticket, ticket};
  }
  CopyGroups& groups = CopyGroups::of(warp, lane);
  return {groups.bulk_reads.ticket(warp), groups.bulk_writes.ticket(warp)};
}

}  // namespace wg::emulator::ptx
