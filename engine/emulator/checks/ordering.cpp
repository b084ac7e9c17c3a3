#include "engine/emulator/checks/ordering.h"

namespace wg::emulator {

void Ordering::start(Workgroup& workgroup) {
  block_ = workgroup.program().block;
  lane_bits_ = std::countr_zero(workgroup.launch().subgroup_size);
  ids_.push_back(workgroup.id());
  releases_.push_back(0);
  has_acquired_ = false;
  now_ = full_barrier_ = 0;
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

void Ordering::release(const Subgroup& subgroup, uint64_t key) {
  Clock& clock = keys_[key];
  join(clock, clocks_[subgroup.index()]);
  clock[subgroup.index()] = ++now_;
}

void Ordering::acquire(const Subgroup& subgroup, uint64_t key) {
  if (const auto found = keys_.find(key); found != keys_.end()) join(clocks_[subgroup.index()], found->second);
}

}  // namespace wg::emulator
