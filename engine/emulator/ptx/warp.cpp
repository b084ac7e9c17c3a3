// Barriers, and what the lanes of a warp exchange: shuffles, votes, matches and reductions.
#include "engine/emulator/arithmetic.h"
#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {
namespace {

Reg active_lanes(Lowering& at) { return at.compute(Op::Ballot, Type::U64, at.constant(1)); }

// Waits for the lanes of the mask that is that operand, and gives it. The forms from before sm_70 have none.
Reg take_members(Lowering& at, size_t index) {
  if (!at.take("sync")) return at.constant(UINT32_MAX);
  const Reg members = at.source(index, Type::U32);
  at.converge(members);
  return members;
}

enum ShuffleMode { kUp, kDown, kButterfly, kIndex };

// The lane to read. It has kWarpSize added if it is in range; otherwise it is the lane's own.
uint64_t source_lane(uint64_t own, uint64_t b, uint64_t c, int64_t mode) {
  const auto lane = static_cast<int>(own);
  const auto given = static_cast<int>(b % kWarpSize);
  const auto segment = static_cast<int>(c / 256 % kWarpSize);
  const int limit = (lane & segment) | (static_cast<int>(c % kWarpSize) & ~segment);
  const int sources[] = {lane - given, lane + given, lane ^ given, (lane & segment) | (given & ~segment)};
  const int source = sources[mode];
  return (mode == kUp ? source >= limit : source <= limit) ? source + kWarpSize : lane;
}

void lower_shuffle(Lowering& at) {
  const int mode = at.take_one({"up", "down", "bfly", "idx"});
  const Type type = at.take_type();
  take_members(at, 4);
  const Reg lane = at.compute(
      at.function(source_lane, Type::U32, at.kernel().lane, at.source(2, Type::U32), at.source(3, Type::U32), mode));
  const auto [result, is_in_range] = at.destination_pair(0);
  at.assign(result, {.op = Op::Shuffle, .type = type, .a = at.source(1, type), .b = lane});
  if (is_in_range != 0) at.assign(is_in_range, comparison(Type::U32, kGreater | kEqual, lane, at.constant(kWarpSize)));
}

void lower_vote(Lowering& at) {
  enum Vote { kBallot, kAny, kAll, kUniform };
  const int vote = at.take_one({"ballot", "any", "all", "uni"});
  at.take_type();
  const Reg members = take_members(at, 2);
  const Instruction ballot{
      .op = Op::And, .a = at.compute(Op::Ballot, Type::U64, at.source(1, Type::Bool)), .b = members};
  const Reg result = at.destination(0);
  if (vote == kBallot) return at.assign(result, ballot);
  const Reg ayes = at.compute(ballot);
  if (vote == kAny) return at.assign(result, comparison(Type::U32, kGreater, ayes, 0));
  const Instruction all =
      comparison(Type::U32, kEqual, ayes, at.compute(Op::And, Type::U32, active_lanes(at), members));
  if (vote == kAll) return at.assign(result, all);
  const Reg none = at.compute(comparison(Type::U32, kEqual, ayes, 0));
  at.assign(result, {.op = Op::Or, .type = Type::Bool, .a = at.compute(all), .b = none});
}

void lower_active_mask(Lowering& at) {
  at.take_type();
  at.assign(at.destination(0), {.op = Op::Ballot, .type = Type::U64, .a = at.constant(1)});
}

void lower_elect(Lowering& at) {
  const Reg members = take_members(at, 1);
  const Reg leader = at.compute(Op::LowestOne, Type::U32, at.compute(Op::And, Type::U32, active_lanes(at), members));
  const auto [result, is_leader] = at.destination_pair(0);
  at.assign(result, {.op = Op::Move, .a = leader});
  if (is_leader != 0) at.assign(is_leader, comparison(Type::U32, kEqual, leader, at.kernel().lane));
}

// Gives each lane a function of its value and those of its own members.
using Gather = std::function<uint64_t(const uint64_t* values, int lane, Mask members)>;

void gather(Lowering& at, Reg result, Operand value, Reg members, Gather function) {
  const Action action{{value, {members}}, {{result}}, Custom::Flow::AcrossLanes};
  at.emit_action(action, [=, function = std::move(function)](Subgroup& warp, Mask lanes) {
    std::array<uint64_t, kWarpSize> results{};
    for_each_lane(lanes,
                  [&](int lane) { results[lane] = function(warp[value.reg], lane, warp[members][lane] & lanes); });
    for_each_lane(lanes, [&](int lane) { warp[result][lane] = results[lane]; });
  });
}

void lower_match(Lowering& at) {
  const bool needs_all = at.take_one({"any", "all"}) == 1;
  const Type type = at.take_type();
  const Reg members = take_members(at, 2);
  const auto [result, all_match] = at.destination_pair(0);
  gather(at, result, {at.source(1, type), type}, members, [=](const uint64_t* values, int lane, Mask peers) {
    Mask equal = 0;
    for_each_lane(peers, [&](int peer) { equal |= Mask{values[peer] == values[lane]} << peer; });
    return needs_all && equal != peers ? 0 : equal;
  });
  if (all_match != 0) at.assign(all_match, comparison(Type::U32, kGreater, result, 0));
}

void lower_reduce(Lowering& at) {
  using enum Combine;
  constexpr Combine kCombines[] = {Add, Minimum, Maximum, And, Or, Xor};
  const Combine how = kCombines[at.take_one({"add", "min", "max", "and", "or", "xor"})];
  const Type type = at.take_type();
  const Reg members = take_members(at, 2);
  gather(at, at.destination(0), {at.source(1, type), type}, members,
         [=](const uint64_t* values, int /*lane*/, Mask peers) {
           uint64_t total = identity_of(how, type);
           for_each_lane(peers, [&](int peer) { total = combine(how, type, total, values[peer], 0); });
           return total;
         });
}

// The predicates that came to a barrier. The next round starts once all have read this one's.
struct Tally {
  int voters = 0;
  int ayes = 0;
  int readers = 0;
};

Tally& tally_of(Subgroup& warp, Mask lanes, Reg barrier) {
  return warp.workgroup().state<std::map<uint64_t, Tally>>()[warp[barrier][std::countr_zero(lanes)]];
}

// "bar.red.popc.u32 d, barrier, [count,] p"
void lower_barrier_reduction(Lowering& at, Instruction barrier) {
  enum Reduction { kCount, kAnd, kOr };
  const int reduction = at.take_one({"popc", "and", "or"});
  const Operand result{at.destination(0), at.take_type()};
  const Reg number = barrier.a;
  const Reg vote = at.source(at.operand_count() - 1, Type::Bool);
  at.emit_waiting_action({.operands = {{vote, Type::Bool}, {number}}}, [=](Subgroup& warp, Mask lanes) {
    Tally& tally = tally_of(warp, lanes, number);
    if (tally.readers > 0) return Custom::Status::Waiting;
    tally.voters += std::popcount(lanes);
    for_each_lane(lanes, [&](int lane) { tally.ayes += static_cast<int>(warp[vote][lane] & 1); });
    return Custom::Status::Done;
  });
  at.emit(barrier);
  at.emit_action({{{vote, Type::Bool}, {number}}, {result}, Custom::Flow::AcrossLanes},
                 [=](Subgroup& warp, Mask lanes) {
                   Tally& tally = tally_of(warp, lanes, number);
                   const int values[] = {tally.ayes, tally.ayes == tally.voters, tally.ayes > 0};
                   for_each_lane(lanes, [&](int lane) { warp[result.reg][lane] = values[reduction]; });
                   if ((tally.readers += std::popcount(lanes)) >= tally.voters) tally = {};
                 });
}

// With one block to a cluster, the wait is a barrier of that block.
void lower_cluster_barrier(Lowering& at) {
  constexpr uint64_t kNumber = 16;
  at.require_lone_block();
  if (at.take("wait")) at.emit({.op = Op::Barrier, .a = at.constant(kNumber)});
  at.ignore_the_rest();
}

void lower_barrier(Lowering& at) {
  enum Kind { kSync, kArrive, kReduce };
  if (at.take("cluster")) return lower_cluster_barrier(at);
  at.take("cta");
  const int kind = at.take_one({"sync", "arrive", "red"});
  if (at.take("warp")) return at.converge(at.source(0, Type::U32), kOrders);

  const bool is_aligned = at.take("aligned") || at.name() == "bar";
  const size_t first = kind == kReduce ? 1 : 0;
  const bool has_count = at.operand_count() > (kind == kReduce ? 3 : 1);
  Instruction barrier{
      .op = Op::Barrier, .a = at.source(first, Type::U32), .b = has_count ? at.source(first + 1, Type::U32) : 0};
  if (kind == kArrive) barrier.flags |= kArriveOnly;
  if (is_aligned && !has_count) barrier.flags |= kAligned;
  kind == kReduce ? lower_barrier_reduction(at, barrier) : void(at.emit(barrier));
}

}  // namespace

Lowerers warp_lowerers() {
  return {{"shfl", lower_shuffle}, {"vote", lower_vote},      {"activemask", lower_active_mask},
          {"elect", lower_elect},  {"match", lower_match},    {"redux", lower_reduce},
          {"bar", lower_barrier},  {"barrier", lower_barrier}};
}

}  // namespace wg::emulator::ptx
