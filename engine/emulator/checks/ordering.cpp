#include "engine/emulator/checks/ordering.h"

namespace wg::emulator {

void Ordering::start(Workgroup& workgroup) {
  block_ = workgroup.program().block;
  lane_bits_ = std::countr_zero(workgroup.launch().subgroup_size);
  ids_.push_back(workgroup.id());
  releases_.push_back(0);
  teams_.push_back(ids_.size());
  has_acquired_ = false;
  now_ = full_barrier_ = proxy_fence_ = 0;
  completions_.clear();
  clocks_.assign(workgroup.subgroups().size(), Clock(workgroup.subgroups().size()));
  lane_barriers_.assign(workgroup.thread_count(), 0);
  exchanges_.assign(workgroup.thread_count(), 0);
  keys_.clear();
}

void Ordering::join(Clock& into, const Clock& other) const {
  into.resize(clocks_.size());
  for (size_t index = 0; index < into.size(); ++index) into[index] = std::max(into[index], other[index]);
}

void Ordering::barrier(Workgroup& workgroup, std::span<const Arrival> arrivals) {
  ++now_;
  int missing = 0;
  for (const Subgroup& subgroup : workgroup.subgroups()) missing += std::popcount(subgroup.live());
  for (const Arrival& arrival : arrivals) missing -= std::popcount(arrival.lanes);
  if (missing <= 0) {
    full_barrier_ = now_;
    return;
  }
  Clock joined;
  for (const Arrival& arrival : arrivals) {
    join(joined, clocks_[arrival.subgroup]);
    joined[arrival.subgroup] = now_;
  }
  for (const Arrival& arrival : arrivals) clocks_[arrival.subgroup] = joined;
}

void Ordering::subgroup_barrier(const Subgroup& subgroup, Mask lanes) {
  ++now_;
  // Lanes that have exited cannot be waited for.
  lanes |= subgroup.present() & ~subgroup.live();
  for_each_lane(lanes, [&](int lane) { lane_barriers_[subgroup.local_index(lane)] = now_; });
}

void Ordering::exchange(const Subgroup& subgroup, Mask lanes) {
  ++now_;
  for_each_lane(lanes, [&](int lane) { exchanges_[subgroup.local_index(lane)] = now_; });
}

uint32_t Ordering::team_of(uint32_t workgroup) const {
  while (teams_[workgroup - 1] != workgroup) {
    uint32_t& earlier = teams_[workgroup - 1];
    workgroup = earlier = teams_[earlier - 1];
  }
  return workgroup;
}

void Ordering::join_team(uint32_t other) {
  const uint32_t ours = team_of(ids_.size());
  const uint32_t theirs = team_of(other);
  teams_[std::max(ours, theirs) - 1] = std::min(ours, theirs);
}

// A flag may be written as a word and read as a pair of them.
void Ordering::release_to_others(uint64_t address) {
  releases_.back() = ++now_;
  join_team(releasers_.try_emplace(address / sizeof(uint64_t), ids_.size()).first->second);
}

void Ordering::acquire_from_others(uint64_t address) {
  const auto releaser = releasers_.find(address / sizeof(uint64_t));
  if (releaser == releasers_.end()) return;
  has_acquired_ = true;
  join_team(releaser->second);
}

void Ordering::complete(const Subgroup& subgroup, Ticket ticket, Mask lanes) {
  if (completions_.size() <= ticket) completions_.resize(ticket + 1);
  completions_[ticket].push_back({stamp(0, subgroup.local_index(std::countr_zero(lanes))), lanes});
}

bool Ordering::is_complete(Ticket ticket, uint32_t thread) const {
  return ticket < completions_.size() && std::ranges::any_of(completions_[ticket], [&](const Completion& one) {
           const bool has_waited = subgroup_of(one.stamp.thread) == subgroup_of(thread) &&
                                   (one.lanes >> (thread & low_bits(lane_bits_)) & 1) != 0;
           return has_waited || is_before(one.stamp, thread);
         });
}

void Ordering::release(const Subgroup& subgroup, uint64_t key) {
  Clock& clock = keys_[key];
  join(clock, clocks_[subgroup.index()]);
  clock[subgroup.index()] = ++now_;
}

void Ordering::acquire(const Subgroup& subgroup, uint64_t key) {
  if (const auto found = keys_.find(key); found != keys_.end()) join(clocks_[subgroup.index()], found->second);
}

}  // namespace wg::emulator
