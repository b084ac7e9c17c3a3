#include "engine/emulator/stepper.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "engine/emulator/arithmetic.h"

namespace wg::emulator {
namespace {

// After so many reads in a row that give what they gave before, a path is taken to be waiting for another.
constexpr uint32_t kIdlePollsToYield = 64;

Mask lanes_where(const uint64_t* values, Mask lanes) {
  Mask found = 0;
  for_each_lane(lanes, [&](int lane) { found |= (values[lane] & 1) << lane; });
  return found;
}

uint64_t builtin_value(const Subgroup& subgroup, Builtin builtin, int lane) {
  const uint8_t axis = mode_of(builtin) % 3;
  if (builtin <= Builtin::LocalZ) return subgroup.thread(lane).local[axis];
  const Workgroup& workgroup = subgroup.workgroup();
  if (builtin <= Builtin::WorkgroupZ) return workgroup.id()[axis] + workgroup.launch().first_workgroup[axis];
  if (builtin == Builtin::LocalIndex) return subgroup.local_index(lane);
  return builtin == Builtin::Lane ? lane : subgroup.index();
}

void shuffle(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  uint64_t values[kMostLanes];
  std::copy_n(subgroup[at.a], subgroup.size(), values);
  for_each_lane(lanes, [&](int lane) { subgroup[at.result][lane] = values[subgroup[at.b][lane] % subgroup.size()]; });
}

void reduce(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  const auto how = static_cast<Combine>(at.mode);
  const int cluster = at.immediate > 0 && at.immediate < kMostLanes ? static_cast<int>(at.immediate) : kMostLanes;
  uint64_t* result = subgroup[at.result];
  for (int first = 0; first < static_cast<int>(subgroup.size()); first += cluster) {
    const Mask members = lanes & low_bits(cluster) << first;
    uint64_t total = identity_of(how, at.type);
    for_each_lane(members, [&](int lane) {
      const uint64_t before = total;
      total = combine(how, at.type, total, subgroup[at.a][lane]);
      result[lane] = at.has(kExclusive) ? before : total;
    });
    if (!at.has(kInclusive) && !at.has(kExclusive)) for_each_lane(members, [&](int lane) { result[lane] = total; });
  }
}

uint64_t read_number(const std::byte* bytes, uint32_t size) {
  if (bytes == nullptr) return 0;
  // A copy of a constant size is one instruction.
  if (uint32_t word = 0; size == sizeof word) {
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }
  uint64_t value = 0;
  std::memcpy(&value, bytes, size);
  return value;
}

void write_number(std::byte* bytes, uint32_t size, uint64_t value) {
  if (bytes == nullptr) return;
  size == sizeof(uint32_t) ? std::memcpy(bytes, &value, sizeof(uint32_t)) : std::memcpy(bytes, &value, size);
}

}  // namespace

bool Stepper::take_turn() {
  for (Path& path : subgroup_.paths_) {
    if (path.state == State::Yielded) path.state = State::Ready;
  }
  Path path;
  Pc next_ready = 0;
  while (!workgroup_.is_stopped_) {
    release_converged();
    if (!take_path(path, next_ready)) break;
    run(path, next_ready);
    if (path.lanes != 0) subgroup_.paths_.push_back(path);
  }
  return has_progressed_;
}

void Stepper::release_converged() {
  Mask converging = 0;
  for (const Path& path : subgroup_.paths_) converging |= path.state == State::Converging ? path.lanes : 0;
  if (converging == 0) return;
  Mask ordered = 0;
  for (Path& path : subgroup_.paths_) {
    if (path.state != State::Converging || (path.awaited & subgroup_.live_ & ~converging) != 0) continue;
    path.state = State::Ready;
    if (workgroup_.program_.instructions[path.pc - 1].has(kOrders)) ordered |= path.lanes;
  }
  if (ordered == 0) return;
  for (Observer* observer : workgroup_.observers_) observer->subgroup_barrier(subgroup_, ordered);
}

bool Stepper::take_path(Path& path, Pc& next_ready) {
  path = {kNone};
  for (const Path& other : subgroup_.paths_) {
    if (other.state == State::Ready) path.pc = std::min(path.pc, other.pc);
  }
  next_ready = kNone;
  std::erase_if(subgroup_.paths_, [&](const Path& other) {
    if (other.state != State::Ready) return false;
    if (other.pc == path.pc) path.lanes |= other.lanes;
    if (other.pc != path.pc) next_ready = std::min(next_ready, other.pc);
    return other.pc == path.pc;
  });
  return path.lanes != 0;
}

void Stepper::run(Path& path, Pc next_ready) {
  const std::vector<Instruction>& code = workgroup_.program_.instructions;
  const std::vector<Observer*>& observers = workgroup_.instruction_observers_;
  Ending& ending = workgroup_.ending_;
  const Pc end = static_cast<Pc>(std::min<size_t>(next_ready, code.size()));
  const uint64_t lane_count = std::popcount(path.lanes);
  bool goes_on = true;
  while (goes_on && path.pc < end && !workgroup_.is_stopped_) {
    if (++ending.steps > workgroup_.step_limit_) {
      ending.was_polling = subgroup_.idle_polls_ >= kIdlePollsToYield;
      return workgroup_.end_at(Ending::Kind::StepLimit, subgroup_, path.pc, path.lanes);
    }
    const Pc pc = subgroup_.pc_ = path.pc++;
    const Instruction& at = code[pc];
    ending.thread_instructions += lane_count;
    Mask lanes = path.lanes;
    if (at.guard != 0) {
      const Mask passing = lanes_where(subgroup_[at.guard], lanes);
      lanes = at.has(kGuardIsNegated) ? lanes & ~passing : passing;
      for (Observer* observer : observers) observer->guard(subgroup_, at, path.lanes);
      if (lanes == 0) continue;
    }
    for (Observer* observer : observers) observer->before(subgroup_, at, lanes);
    if (const auto handler = workgroup_.handlers_[pc]) {
      handler(subgroup_, at, lanes);
    } else {
      goes_on = execute(at, path, lanes);
      if (at.op == Op::Custom && !goes_on) return;
    }
    has_progressed_ = true;
    for (Observer* observer : observers) observer->after(subgroup_, at, lanes);
  }
  if (path.pc >= code.size() && path.state == State::Ready) subgroup_.live_ &= ~std::exchange(path.lanes, 0);
}

bool Stepper::execute(const Instruction& at, Path& path, Mask lanes) {
  uint64_t* result = subgroup_[at.result];
  if (at.op == Op::Shuffle || at.op == Op::Ballot || at.op == Op::Reduce) {
    for (Observer* observer : workgroup_.observers_) observer->exchange(subgroup_, lanes);
  }
  switch (at.op) {
    case Op::Load:
    case Op::Store:
    case Op::Atomic: return access(at, path, lanes);
    case Op::Jump: return jump(at, path, lanes);
    case Op::Builtin:
      for_each_lane(lanes, [&](int lane) { result[lane] = builtin_value(subgroup_, Builtin{at.mode}, lane); });
      return true;
    case Op::Function:
      for_each_lane(lanes, [&](int lane) {
        result[lane] = workgroup_.program_.functions[at.target](subgroup_[at.a][lane], subgroup_[at.b][lane],
                                                                subgroup_[at.c][lane], at.immediate);
      });
      return true;
    case Op::Fence:
      for (Observer* observer : workgroup_.observers_) observer->fence(subgroup_);
      return true;
    case Op::CheckIndex: check_index(at, lanes); return true;
    case Op::Shuffle: shuffle(subgroup_, at, lanes); return true;
    case Op::Ballot: {
      const Mask found = lanes_where(subgroup_[at.a], lanes);
      for_each_lane(lanes, [&](int lane) { result[lane] = found; });
      return true;
    }
    case Op::Reduce: reduce(subgroup_, at, lanes); return true;
    case Op::Exit:
      subgroup_.live_ &= ~lanes;
      path.lanes &= ~lanes;
      return false;
    case Op::Trap: workgroup_.end_at(Ending::Kind::Trap, subgroup_, subgroup_.pc_, lanes); return false;
    case Op::Converge: return converge(at, path, lanes);
    case Op::Barrier: {
      const int first = std::countr_zero(lanes);
      const auto number = static_cast<uint32_t>(subgroup_[at.a][first]);
      if (!at.has(kArriveOnly)) wait(path, lanes, State::AtBarrier, number);
      workgroup_.arrive(number, static_cast<uint32_t>(subgroup_[at.b][first]),
                        {subgroup_.index_, lanes, subgroup_.pc_});
      return false;
    }
    case Op::Custom:
      if (workgroup_.program_.customs[at.target]->run(subgroup_, lanes) == Custom::Status::Done) return true;
      path.pc = subgroup_.pc_;
      path.state = State::Yielded;
      return false;
    default: return true;
  }
}

bool Stepper::jump(const Instruction& at, Path& path, Mask lanes) {
  if (lanes == path.lanes) {
    path.pc = at.target;
    return true;
  }
  subgroup_.paths_.push_back({at.target, lanes});
  path.lanes &= ~lanes;
  return false;
}

bool Stepper::converge(const Instruction& at, Path& path, Mask lanes) {
  Mask awaited = 0;
  for_each_lane(lanes, [&](int lane) { awaited |= subgroup_[at.a][lane]; });
  if ((awaited & subgroup_.live_ & ~lanes) != 0) {
    wait(path, lanes, State::Converging, awaited);
    return false;
  }
  if (at.has(kOrders)) {
    for (Observer* observer : workgroup_.observers_) observer->subgroup_barrier(subgroup_, lanes);
  }
  return true;
}

void Stepper::wait(Path& path, Mask lanes, State state, uint64_t awaited) {
  subgroup_.paths_.push_back({path.pc, lanes, state, awaited});
  path.lanes &= ~lanes;
}

bool Stepper::access(const Instruction& at, Path& path, Mask lanes) {
  uint64_t addresses[kMostLanes];
  const uint64_t* bases = subgroup_[at.a];
  const uint64_t kept = address_bits(at.space);
  for_each_lane(lanes, [&](int lane) { addresses[lane] = (bases[lane] + at.immediate) & kept; });
  bool has_changed = false;
  if (at.space != Space::Generic) {
    has_changed = access_in(at.space, at, lanes, addresses);
  } else {
    Mask lanes_by_space[4] = {};
    for_each_lane(lanes, [&](int lane) {
      const Space space = space_of(addresses[lane]);
      lanes_by_space[mode_of(space)] |= Mask{1} << lane;
      if (space != Space::Global) addresses[lane] %= kWindowBytes;
    });
    for (uint8_t space = 0; space < 4; ++space) {
      if (lanes_by_space[space] != 0) has_changed |= access_in(Space{space}, at, lanes_by_space[space], addresses);
    }
  }
  const bool may_poll = at.op == Op::Atomic ? at.result != 0 : at.op == Op::Load && at.flags & (kVolatile | kCoherent);
  if (!may_poll) return true;
  subgroup_.idle_polls_ = has_changed ? 0 : subgroup_.idle_polls_ + 1;
  if (subgroup_.idle_polls_ == 0 || subgroup_.idle_polls_ % kIdlePollsToYield != 0) return true;
  path.state = State::Yielded;
  return false;
}

bool Stepper::access_in(Space space, const Instruction& at, Mask lanes, const uint64_t* addresses) {
  const auto size = static_cast<uint32_t>(bytes_of(at.type));
  const Object* limits = at.has(kRobust) && at.object != kNone ? &workgroup_.program_.objects[at.object] : nullptr;
  const bool is_refused = space == Space::Parameter && at.op != Op::Load;
  std::byte* bytes[kMostLanes];
  Mask outside = 0;
  for_each_lane(lanes, [&](int lane) {
    const bool is_allowed = !is_refused && (limits == nullptr || limits->holds(addresses[lane], size));
    bytes[lane] = is_allowed ? workgroup_.bytes_at(space, addresses[lane], size, subgroup_.local_index(lane)) : nullptr;
    outside |= Mask{bytes[lane] == nullptr} << lane;
  });
  if (!workgroup_.observers_.empty()) {
    using enum Access::Kind;
    const Access::Kind kind = at.op == Op::Load ? Read : (at.op == Op::Store ? Write : Atomic);
    const Access seen{
        kind, space, subgroup_.pc_, size, lanes, outside, addresses, bytes, kind == Read ? at.result : at.b};
    for (Observer* observer : workgroup_.observers_) observer->access(subgroup_, seen);
  }

  uint64_t* result = subgroup_[at.result];
  const uint64_t* values = subgroup_[at.b];
  uint64_t changes = 0;
  if (at.op == Op::Store) {
    for_each_lane(lanes, [&](int lane) { write_number(bytes[lane], size, values[lane]); });
  } else if (at.op == Op::Load) {
    for_each_lane(lanes, [&](int lane) {
      const uint64_t value = read_number(bytes[lane], size);
      changes |= std::exchange(result[lane], value) ^ value;
    });
  } else {
    // Other cores run other workgroups on the same global memory.
    static std::mutex global_mutex;
    std::unique_lock lock(global_mutex, std::defer_lock);
    if (space == Space::Global) lock.lock();
    for_each_lane(lanes, [&](int lane) {
      const uint64_t held = read_number(bytes[lane], size);
      write_number(bytes[lane], size, combine(Combine{at.mode}, at.type, held, values[lane], subgroup_[at.c][lane]));
      if (at.result != 0) changes |= std::exchange(result[lane], held) ^ held;
    });
  }
  return changes != 0;
}

void Stepper::check_index(const Instruction& at, Mask lanes) {
  if (workgroup_.observers_.empty()) return;
  Mask bad = 0;
  for_each_lane(lanes, [&](int lane) { bad |= Mask{subgroup_[at.a][lane] >= subgroup_[at.b][lane]} << lane; });
  if (bad == 0) return;
  for (Observer* observer : workgroup_.observers_) observer->bad_index(subgroup_, at, bad);
}

}  // namespace wg::emulator
