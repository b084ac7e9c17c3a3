// Asynchronous copies. A thread's own land when it waits for them, so that a missing wait shows. A bulk copy lands as
// it is issued, and only its mbarrier orders it before other warps' reads.
#include <algorithm>

#include "engine/emulator/ptx/mbarriers.h"
#include "engine/emulator/ptx/swizzle.h"
#include "engine/emulator/ptx/tensor_copies.h"

namespace wg::emulator::ptx {
namespace {

struct PendingCopy {
  uint64_t group = 0;
  uint64_t address = 0;
  Pc pc = 0;
  uint32_t size = 0;
  std::array<std::byte, kChunkBytes> bytes{};
};

struct ThreadCopies {
  uint64_t committed_groups = 0;
  std::vector<PendingCopy> pending;  // Oldest first.
};

ThreadCopies& copies_of(Subgroup& warp, int lane) {
  auto& threads = warp.workgroup().state<std::vector<ThreadCopies>>();
  threads.resize(warp.workgroup().thread_count());
  return threads[warp.local_index(lane)];
}

// Those of the groups before `end`.
void land_copies(Subgroup& warp, int lane, uint64_t end) {
  std::erase_if(copies_of(warp, lane).pending, [&](const PendingCopy& copy) {
    if (copy.group < end) warp.write(lane, Space::Shared, copy.address, {copy.bytes.data(), copy.size}, copy.pc);
    return copy.group < end;
  });
}

void ignore_cache_hints(Lowering& at) {
  if (at.take("L2::cache_hint")) at.operand(at.operand_count() - 1);
  at.ignore({"L2::"});
}

// "[to], [from], size", and then perhaps how many of those bytes to read, or a predicate to read none.
void lower_thread_copy(Lowering& at) {
  const bool has_limit = at.operand_count() > (at.has("L2::cache_hint") ? 4 : 3);
  ignore_cache_hints(at);
  at.take_one({"ca", "cg"});
  const Address to = at.address(0, at.take_space());
  const Address from = at.address(1, at.take_space());
  const uint64_t size = at.literal(2);
  if (size == 0 || size > kChunkBytes) at.fail("copies more than 16 bytes");
  Reg limit = has_limit ? at.source(3, Type::U32) : at.constant(size);
  if (has_limit && at.operand(3).kind == PtxOperand::Kind::Name && at.symbol(at.operand(3)).type == Type::Bool)
    limit = at.compute(Op::Select, Type::U32, 0, at.constant(size), limit);

  const Action action{{{from.base, Type::U64}, {to.base, Type::U64}, {limit}}, {}, Custom::Flow::Memory, Space::Global};
  at.emit_action(action, [=](Subgroup& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      ThreadCopies& own = copies_of(warp, lane);
      PendingCopy copy{own.committed_groups, to.in(warp, lane), warp.pc(), static_cast<uint32_t>(size)};
      const uint64_t read = std::min(warp[limit][lane], size);
      if (read > 0) warp.read(lane, Space::Global, from.in(warp, lane), {copy.bytes.data(), read});
      own.pending.push_back(copy);
    });
  });
}

void lower_groups(Lowering& at, bool commits, std::optional<uint64_t> groups_left) {
  at.emit_action({.flow = Custom::Flow::Memory}, [=](Subgroup& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const uint64_t committed = copies_of(warp, lane).committed_groups += commits ? 1 : 0;
      if (groups_left && committed > *groups_left) land_copies(warp, lane, committed - *groups_left);
    });
  });
}

// Without .noinc, the barrier first expects one arrival more.
void lower_arrive_after_copies(Lowering& at) {
  const int count = at.take("noinc") ? 1 : 0;
  const Address barrier = at.address(0, at.take_space());
  at.ignore({"arrive", "b64"});
  at.emit_action({.operands = {{barrier.base, Type::U64}}}, [=](Subgroup& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      land_copies(warp, lane, UINT64_MAX);
      Mbarrier::at(warp, barrier.in(warp, lane)).arrive(warp, count);
    });
  });
}

void lower_bulk_copy(Lowering& at) {
  if (at.take_any({"commit_group", "wait_group", "prefetch"})) return at.ignore_the_rest();
  const Space to_space = at.take_space();
  const Space from_space = at.take_space();
  const bool signals = at.take_one({"bulk_group", "mbarrier::complete_tx::bytes"}) == 1;
  ignore_cache_hints(at);
  if (at.take("multicast::cluster")) {
    at.require_lone_block();
    at.operand(at.has("tensor") ? 3 : 4);
  }
  if (at.take("tensor")) return lower_tensor_copy(at, signals);

  const Address to = at.address(0, to_space);
  const Address from = at.address(1, from_space);
  const Reg size = at.source(2, Type::U32);
  const Address barrier = signals ? at.address(3, Space::Shared) : Address{};
  // The first operand is the one whose bounds are checked.
  Action action{{{from.base, Type::U64}, {to.base, Type::U64}, {size}, {barrier.base, Type::U64}},
                {},
                Custom::Flow::Memory,
                Space::Global,
                !signals};
  if (!signals) std::swap(action.operands[0], action.operands[1]);
  at.emit_action(std::move(action), [=](Subgroup& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const uint64_t bytes =
          std::min<uint64_t>(warp[size][lane], warp.workgroup().program().shared_bytes + kChunkBytes);
      std::array<std::byte, kChunkBytes> chunk{};
      for (uint64_t done = 0; done < bytes; done += kChunkBytes) {
        warp.read(lane, from.space, from.in(warp, lane) + done, chunk);
        warp.write(lane, to.space, to.in(warp, lane) + done, chunk);
      }
      if (signals) Mbarrier::at(warp, barrier.in(warp, lane)).complete_bytes(warp, static_cast<int64_t>(bytes));
    });
  });
}

void lower_copy(Lowering& at) {
  if (at.has("reduce") || !at.take("async")) throw Lacking{};
  if (at.take("bulk")) return lower_bulk_copy(at);
  if (at.take("mbarrier")) return lower_arrive_after_copies(at);
  if (at.take("commit_group")) return lower_groups(at, true, std::nullopt);
  if (at.take("wait_group")) return lower_groups(at, false, at.literal(0));
  if (at.take("wait_all")) return lower_groups(at, true, 0);
  lower_thread_copy(at);
}

}  // namespace

Lowerers copy_lowerers() { return {{"cp", lower_copy}, {"tensormap", lower_tensor_map}}; }

}  // namespace wg::emulator::ptx
