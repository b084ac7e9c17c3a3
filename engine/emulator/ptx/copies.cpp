// Asynchronous copies. Each is made as it is issued, under a ticket that its wait completes.
#include <algorithm>

#include "engine/emulator/ptx/groups.h"
#include "engine/emulator/ptx/mbarriers.h"
#include "engine/emulator/ptx/swizzle.h"
#include "engine/emulator/ptx/tensor_copies.h"

namespace wg::emulator::ptx {
namespace {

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
      const Ticket ticket = CopyGroups::of(warp, lane).copies.ticket(warp);
      std::array<std::byte, kChunkBytes> bytes{};
      const uint64_t read = std::min(warp[limit][lane], size);
      if (read > 0) warp.read(lane, Space::Global, from.in(warp, lane), {bytes.data(), read}, ticket);
      warp.write(lane, Space::Shared, to.in(warp, lane), {bytes.data(), size}, ticket);
    });
  });
}

void lower_groups(Lowering& at, bool commits, std::optional<uint64_t> groups_left) {
  at.emit_action({.flow = Custom::Flow::Memory}, [=](Subgroup& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      CommitGroups& groups = CopyGroups::of(warp, lane).copies;
      if (commits) groups.commit();
      if (groups_left) groups.wait(warp, lane, *groups_left);
    });
  });
}

// A wait with .read frees the source, while the destination may still be written.
void lower_bulk_groups(Lowering& at, std::optional<uint64_t> groups_left) {
  const bool waits_for_writes = !at.take("read");
  at.emit_action({.flow = Custom::Flow::Memory}, [=](Subgroup& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      CopyGroups& groups = CopyGroups::of(warp, lane);
      if (groups_left) {
        groups.bulk_reads.wait(warp, lane, *groups_left);
        if (waits_for_writes) groups.bulk_writes.wait(warp, lane, *groups_left);
      } else {
        groups.bulk_reads.commit();
        groups.bulk_writes.commit();
      }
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
      Mbarrier& signalled = Mbarrier::at(warp, barrier.in(warp, lane));
      for (const Ticket ticket : CopyGroups::of(warp, lane).copies.hand_over()) signalled.track(ticket);
      signalled.arrive(warp, count);
    });
  });
}

void lower_bulk_copy(Lowering& at) {
  if (at.take("prefetch")) return at.ignore_the_rest();
  if (at.take("commit_group")) return lower_bulk_groups(at, std::nullopt);
  if (at.take("wait_group")) return lower_bulk_groups(at, at.literal(0));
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
      const CopyTickets tickets =
          tickets_of_bulk_copy(warp, lane, signals ? std::optional(barrier.in(warp, lane)) : std::nullopt);
      std::array<std::byte, kChunkBytes> chunk{};
      for (uint64_t done = 0; done < bytes; done += kChunkBytes) {
        warp.read(lane, from.space, from.in(warp, lane) + done, chunk, tickets.read);
        warp.write(lane, to.space, to.in(warp, lane) + done, chunk, tickets.write);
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
