#include "engine/emulator/workgroup.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/base/error.h"
#include "engine/emulator/arithmetic.h"
#include "engine/emulator/stepper.h"

namespace wg::emulator {
namespace {

constexpr uint64_t kMostThreads = 4096;
constexpr uint64_t kMostBytes = uint64_t{2} << 30;

void check_size(const Program& program, const Launch& launch) {
  if (!program.unsupported.empty()) throw bad_input("the emulator lacks {}", fmt::join(program.unsupported, ", "));
  if (!std::has_single_bit(launch.subgroup_size) || launch.subgroup_size > kMostLanes)
    throw bad_input("subgroups of {} threads cannot be emulated", launch.subgroup_size);
  const uint64_t threads = count_of(program.block);
  if (threads == 0 || threads > kMostThreads || std::ranges::max(program.block) > kMostThreads)
    throw bad_input("workgroups of {} threads cannot be emulated", fmt::join(program.block, "x"));
  const uint64_t thread_bytes = sizeof(uint64_t) * program.register_count + program.private_bytes;
  if ((threads + launch.subgroup_size) * thread_bytes + program.shared_bytes > kMostBytes)
    throw bad_input("one workgroup of this kernel would take over 2 GiB to emulate");
}

}  // namespace

ThreadId Subgroup::thread(int lane) const {
  return {workgroup_->id(), id_of(local_index(lane), workgroup_->program().block)};
}

std::byte* Subgroup::reach(Access access, int lane, uint64_t address) {
  if (access.space == Space::Generic) access.space = space_of(address);
  address &= address_bits(access.space);
  const bool is_refused = access.space == Space::Parameter && access.kind != Access::Kind::Read;
  std::byte* found = is_refused ? nullptr : workgroup_->bytes_at(access.space, address, access.size, local_index(lane));
  if (workgroup_->observers_.empty()) return found;
  uint64_t addresses[kMostLanes];
  std::byte* bytes[kMostLanes];
  addresses[lane] = address;
  bytes[lane] = found;
  access.pc = pc_;
  access.lanes = Mask{1} << lane;
  access.outside = found == nullptr ? access.lanes : 0;
  access.addresses = addresses;
  access.bytes = bytes;
  for (Observer* observer : workgroup_->observers_) observer->access(*this, access);
  return found;
}

void Subgroup::read(int lane, Space space, uint64_t address, std::span<std::byte> out, Ticket ticket) {
  Access access{Access::Kind::Read, space, kNone, static_cast<uint32_t>(out.size())};
  access.ticket = ticket;
  const std::byte* bytes = reach(access, lane, address);
  bytes == nullptr ? std::fill_n(out.begin(), out.size(), std::byte{0}) : std::copy_n(bytes, out.size(), out.begin());
}

void Subgroup::write(int lane, Space space, uint64_t address, std::span<const std::byte> data, Ticket ticket) {
  Access access{Access::Kind::Write, space, kNone, static_cast<uint32_t>(data.size())};
  access.data = data.data();
  access.ticket = ticket;
  if (std::byte* bytes = reach(access, lane, address)) std::ranges::copy(data, bytes);
}

void Subgroup::load(int lane, Space space, uint64_t address, uint32_t size, Reg reg, uint32_t first_byte) {
  Access access{Access::Kind::Read, space, kNone, size};
  access.reg = reg;
  access.first_byte = first_byte;
  uint64_t value = 0;
  if (const std::byte* bytes = reach(access, lane, address)) std::memcpy(&value, bytes, size);
  uint64_t& held = (*this)[reg][lane];
  const uint32_t shift = 8 * first_byte;
  held = first_byte == 0 ? value : (held & ~(low_bits(8 * static_cast<int>(size)) << shift)) | value << shift;
}

void Subgroup::store(int lane, Space space, uint64_t address, uint32_t size, Reg reg, uint32_t first_byte) {
  Access access{Access::Kind::Write, space, kNone, size};
  access.reg = reg;
  access.first_byte = first_byte;
  const uint64_t value = (*this)[reg][lane] >> 8 * first_byte;
  if (std::byte* bytes = reach(access, lane, address)) std::memcpy(bytes, &value, size);
}

void Subgroup::release(uint64_t key) {
  for (Observer* observer : workgroup_->observers_) observer->release(*this, key);
}

void Subgroup::acquire(uint64_t key) {
  for (Observer* observer : workgroup_->observers_) observer->acquire(*this, key);
}

Ticket Subgroup::new_ticket() const { return ++workgroup_->last_ticket_; }

void Subgroup::defer_results(Ticket ticket) {
  for (Observer* observer : workgroup_->observers_) observer->defer_results(*this, ticket);
}

void Subgroup::complete(Ticket ticket, Mask lanes) {
  for (Observer* observer : workgroup_->observers_) observer->complete(*this, ticket, lanes);
}

void Subgroup::proxy_fence() {
  for (Observer* observer : workgroup_->observers_) observer->proxy_fence(*this);
}

Workgroup::Workgroup(const Program& program, Launch& launch, std::vector<Observer*> observers)
    : program_(program), launch_(launch), observers_(std::move(observers)) {
  check_size(program, launch);
  std::ranges::copy_if(observers_, std::back_inserter(instruction_observers_), &Observer::watches_instructions);
  for (const Instruction& at : program.instructions)
    handlers_.push_back(is_arithmetic(at.op) ? handler_of(at) : nullptr);
  thread_count_ = static_cast<uint32_t>(count_of(program.block));
  shared_.resize(program.shared_bytes);
  private_.resize(size_t{program.private_bytes} * thread_count_);
  const uint32_t size = launch.subgroup_size;
  for (uint32_t first = 0; first < thread_count_; first += size) {
    Subgroup& subgroup = subgroups_.emplace_back();
    subgroup.workgroup_ = this;
    subgroup.index_ = first / size;
    subgroup.size_ = size;
    subgroup.present_ = low_bits(static_cast<int>(std::min(size, thread_count_ - first)));
    subgroup.registers_.resize(size_t{program.register_count} * size);
    for (const auto& [reg, bits] : program.constants) std::fill_n(subgroup[reg], size, bits);
  }
}

void Workgroup::restart(const Dim3& id) {
  id_ = id;
  is_stopped_ = false;
  ending_ = {};
  last_ticket_ = 0;
  last_region_ = nullptr;
  std::ranges::fill(shared_, std::byte{0});
  std::ranges::fill(private_, std::byte{0});
  barriers_.clear();
  states_.clear();
  for (Subgroup& subgroup : subgroups_) {
    subgroup.live_ = subgroup.present_;
    subgroup.idle_polls_ = 0;
    subgroup.paths_.assign(1, {0, subgroup.present_});
  }
}

Ending Workgroup::run(const Dim3& id, uint64_t step_limit) {
  restart(id);
  step_limit_ = step_limit;
  for (Observer* observer : observers_) observer->start(*this);
  while (!is_stopped_) {
    const auto waiting = std::ranges::find_if(subgroups_, &Subgroup::live);
    if (waiting == subgroups_.end()) break;
    bool has_progressed = false;
    for (Subgroup& subgroup : subgroups_) {
      if (subgroup.live_ == 0 || is_stopped_) continue;
      const Mask live = subgroup.live_;
      has_progressed |= Stepper(subgroup).take_turn() || subgroup.live_ != live;
      if (is_stopped_ && ending_.kind == Ending::Kind::Finished)
        end_at(Ending::Kind::Stopped, subgroup, subgroup.pc_, live);
    }
    if (is_stopped_ || open_full_barriers() || has_progressed || free_stuck_threads()) continue;
    const Subgroup::Path& path = waiting->paths_.front();
    end_at(Ending::Kind::Deadlock, *waiting, path.pc, path.lanes);
  }
  for (Observer* observer : observers_) observer->finish(*this);
  return ending_;
}

void Workgroup::run_unobserved(const Custom& custom, Subgroup& subgroup, Mask lanes) {
  // The stepper may be going through the other list.
  std::vector<Observer*> observers = std::exchange(observers_, {});
  custom.run(subgroup, lanes);
  observers_ = std::move(observers);
}

void Workgroup::end_at(Ending::Kind kind, const Subgroup& subgroup, Pc pc, Mask lanes) {
  is_stopped_ = true;
  ending_.kind = kind;
  ending_.pc = pc;
  ending_.thread = subgroup.thread(std::countr_zero(lanes));
}

void Workgroup::arrive(uint64_t number, uint32_t expected, const Arrival& arrival) {
  Barrier& barrier = barriers_[number];
  barrier.expected = expected;
  barrier.arrivals.push_back(arrival);
  // A count is of whole subgroups, whichever of their lanes have exited.
  const Subgroup& subgroup = subgroups_[arrival.subgroup];
  const bool is_whole = expected != 0 && arrival.lanes == subgroup.live_;
  barrier.arrived += is_whole ? subgroup.size_ : std::popcount(arrival.lanes);
  if (expected != 0 && barrier.arrived >= expected) open_barrier(number, false);
}

void Workgroup::open_barrier(uint64_t number, bool is_stuck) {
  const Barrier barrier = std::move(barriers_.extract(number).mapped());
  for (const Arrival& arrival : barrier.arrivals) {
    for (Subgroup::Path& path : subgroups_[arrival.subgroup].paths_) {
      using enum Subgroup::Path::State;
      if (path.state == AtBarrier && path.awaited == number) path.state = Ready;
    }
  }
  for (Observer* observer : observers_) observer->barrier(*this, barrier.arrivals, is_stuck);
}

bool Workgroup::open_full_barriers() {
  uint32_t live = 0;
  for (const Subgroup& subgroup : subgroups_) live += std::popcount(subgroup.live_);
  const auto full = std::ranges::find_if(barriers_, [&](const auto& entry) { return entry.second.arrived >= live; });
  // One that counts its threads opens here only if those that it lacks have exited.
  if (full == barriers_.end() || live == 0 || (full->second.expected != 0 && full->second.expected < thread_count_))
    return false;
  open_barrier(full->first, false);
  return true;
}

bool Workgroup::free_stuck_threads() {
  using enum Subgroup::Path::State;
  for (const Subgroup::Path::State state : {Converging, AtBarrier}) {
    for (Subgroup& subgroup : subgroups_) {
      const auto path = std::ranges::find(subgroup.paths_, state, &Subgroup::Path::state);
      if (path == subgroup.paths_.end()) continue;
      if (state == AtBarrier) {
        open_barrier(path->awaited, true);
      } else {
        path->state = Ready;
      }
      return true;
    }
  }
  return false;
}

std::byte* Workgroup::bytes_at(Space space, uint64_t address, uint64_t size, uint32_t local_index) {
  const auto within = [&](void* first, uint64_t length) {
    return address < length && size <= length - address ? static_cast<std::byte*>(first) + address : nullptr;
  };
  switch (space) {
    case Space::Shared: return within(shared_.data(), shared_.size());
    case Space::Private:
      return within(private_.data() + size_t{local_index} * program_.private_bytes, program_.private_bytes);
    case Space::Parameter: return within(launch_.parameters.data(), launch_.parameters.size());
    case Space::Generic:
      space = space_of(address);
      return bytes_at(space, space == Space::Global ? address : address % kWindowBytes, size, local_index);
    case Space::Global: break;
  }
  if (last_region_ == nullptr || !last_region_->holds(address, size))
    last_region_ = launch_.memory.region_at(address, size);
  return last_region_ == nullptr ? nullptr : last_region_->bytes.data() + (address - last_region_->address);
}

}  // namespace wg::emulator
