#include "engine/emulator/ptx/mbarriers.h"

#include <utility>

#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {

Mbarrier& Mbarrier::at(Subgroup& warp, uint64_t address) {
  Mbarrier& barrier = warp.workgroup().state<std::map<uint32_t, Mbarrier>>()[static_cast<uint32_t>(address)];
  barrier.key_ = window_of(Space::Shared) + static_cast<uint32_t>(address);
  return barrier;
}

void Mbarrier::initialise(int64_t expected) {
  expected_ = pending_ = expected;
  pending_bytes_ = 0;
  phase_ = 0;
}

void Mbarrier::arrive(Subgroup& warp, int64_t count) {
  warp.release(key_);
  pending_ -= count;
  complete_if_due();
}

void Mbarrier::expect_bytes(int64_t bytes) { pending_bytes_ += bytes; }

void Mbarrier::complete_bytes(Subgroup& warp, int64_t bytes) {
  pending_bytes_ -= bytes;
  arrive(warp, 0);
}

void Mbarrier::acquire(Subgroup& warp) {
  warp.acquire(key_);
  for (size_t& seen = seen_by_[warp.index()]; seen < finished_tickets_; ++seen)
    warp.complete(tickets_[seen], warp.present());
}

void Mbarrier::complete_if_due() {
  if (pending_ != 0 || pending_bytes_ != 0) return;
  ++phase_;
  finished_tickets_ = tickets_.size();
  pending_ = expected_;
}

namespace {

using Change = std::function<void(Subgroup& warp, int lane, Mbarrier& barrier, int64_t count)>;

void emit_change(Lowering& at, const Address& address, Reg count, std::vector<Operand> results, Change change) {
  at.emit_action({{{address.base, Type::U64}, {count}}, std::move(results)}, [=, change = std::move(change)](
                                                                                 Subgroup& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      change(warp, lane, Mbarrier::at(warp, address.in(warp, lane)), static_cast<uint32_t>(warp[count][lane]));
    });
  });
}

// Its result is the phase that it arrived in.
void lower_arrive(Lowering& at, Space space, bool drops) {
  const bool expects_bytes = at.take("expect_tx");
  at.take("noComplete");
  const Reg state = at.destination(0);
  const Address address = at.address(1, space);
  const Reg given = at.operand_count() > 2 ? at.source(2, Type::U32) : at.constant(1);
  emit_change(at, address, given, {{state, Type::U64}},
              [=](Subgroup& warp, int lane, Mbarrier& barrier, int64_t count) {
                warp[state][lane] = barrier.phase();
                if (expects_bytes) barrier.expect_bytes(std::exchange(count, 1));
                if (drops) barrier.drop(count);
                barrier.arrive(warp, count);
              });
}

// How often in a row each warp has found a phase unfinished.
struct Misses {
  std::map<uint32_t, int> by_warp;
};

// A wait that fails gives the other warps a turn before it says so. One that keeps failing stops saying so, and then
// the core can tell a deadlock.
void lower_wait(Lowering& at, Space space) {
  constexpr int kMostMisses = 1000;
  const bool by_parity = at.take("parity");
  const Reg result = at.destination(0);
  const Address address = at.address(1, space);
  const Reg awaited = at.source(2, by_parity ? Type::U32 : Type::U64);
  if (at.operand_count() > 3) at.operand(3);  // How long to wait.
  const Action action{{{address.base, Type::U64}, {awaited}}, {{result, Type::Bool}}};
  at.emit_waiting_action(action, [=](Subgroup& warp, Mask lanes) {
    Mask finished = 0;
    for_each_lane(lanes, [&](int lane) {
      const uint64_t difference = Mbarrier::at(warp, address.in(warp, lane)).phase() ^ warp[awaited][lane];
      finished |= Mask{(by_parity ? difference % 2 : difference) != 0} << lane;
    });
    int& misses = warp.workgroup().state<Misses>().by_warp[warp.index()];
    misses = finished == 0 ? std::min(misses + 1, kMostMisses + 1) : 0;
    if (misses % 2 == 1) return Custom::Status::Waiting;

    std::optional<uint64_t> acquired;
    for_each_lane(finished, [&](int lane) {
      const uint64_t own = address.in(warp, lane);
      if (std::exchange(acquired, own) != own) Mbarrier::at(warp, own).acquire(warp);
    });
    for_each_lane(lanes, [&](int lane) { warp[result][lane] = finished >> lane & 1; });
    return Custom::Status::Done;
  });
}

void lower_mbarrier(Lowering& at) {
  enum Verb { kInitialise, kExpect, kComplete, kInvalidate, kArrive, kArriveAndDrop, kTestWait, kTryWait };
  const int verb =
      at.take_one({"init", "expect_tx", "complete_tx", "inval", "arrive", "arrive_drop", "test_wait", "try_wait"});
  const Space space = at.take_space();
  at.ignore({"release", "acquire", "relaxed", "cta", "cluster", "b64"});
  if (verb == kInvalidate) return at.ignore_the_rest();
  if (verb == kArrive || verb == kArriveAndDrop) return lower_arrive(at, space, verb == kArriveAndDrop);
  if (verb == kTestWait || verb == kTryWait) return lower_wait(at, space);
  emit_change(at, at.address(0, space), at.source(1, Type::U32), {},
              [=](Subgroup& warp, int, Mbarrier& barrier, int64_t count) {
                if (verb == kInitialise) barrier.initialise(count);
                if (verb == kExpect) barrier.expect_bytes(count);
                if (verb == kComplete) barrier.complete_bytes(warp, count);
              });
}

}  // namespace

Lowerers mbarrier_lowerers() { return {{"mbarrier", lower_mbarrier}}; }

}  // namespace wg::emulator::ptx
