// %tid and the other registers that say where a thread is.
#include <utility>

#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {
namespace {

Reg builtin(Lowering& at, Builtin first, size_t axis = 0) {
  return at.compute({.op = Op::Builtin, .mode = static_cast<uint8_t>(mode_of(first) + axis)});
}

std::optional<Reg> along_axis(Lowering& at, std::string_view name, size_t axis) {
  const Kernel& kernel = at.kernel();
  if (name == "%tid") return builtin(at, Builtin::LocalX, axis);
  if (name == "%ctaid") return builtin(at, Builtin::WorkgroupX, axis);
  if (name == "%ntid") return at.constant(kernel.launch.block[axis]);
  if (name == "%nctaid") return at.constant(kernel.launch.grid[axis]);
  if (name == "%cluster_nctaid") return at.constant(kernel.cluster[axis]);
  if (name == "%nclusterid") return at.constant(kernel.launch.grid[axis] / kernel.cluster[axis]);
  if (name != "%clusterid" && name != "%cluster_ctaid") return std::nullopt;
  return at.compute(name == "%clusterid" ? Op::Divide : Op::Remainder, Type::U32,
                    builtin(at, Builtin::WorkgroupX, axis), at.constant(kernel.cluster[axis]));
}

Reg rank_in_cluster(Lowering& at) {
  Reg rank = 0;
  for (const size_t axis : {2, 1, 0}) {
    const Reg place = along_axis(at, "%cluster_ctaid", axis).value_or(0);
    rank = at.compute(Op::MultiplyAdd, Type::U32, rank, at.constant(at.kernel().cluster[axis]), place);
  }
  return rank;
}

std::optional<Reg> lane_mask(Lowering& at, std::string_view relation) {
  const auto shifted = [&](uint32_t bits) {
    return at.compute(Op::ShiftLeft, Type::U32, at.constant(bits), at.kernel().lane);
  };
  if (relation == "eq") return shifted(1);
  if (relation == "ge") return shifted(~0U);
  if (relation == "gt") return shifted(~1U);
  if (relation == "lt") return at.compute(Op::Not, Type::U32, shifted(~0U));
  if (relation == "le") return at.compute(Op::Not, Type::U32, shifted(~1U));
  return std::nullopt;
}

// It moves on at each reading, so that a loop which waits for a time ends.
Reg read_clock(Lowering& at, Type type) {
  struct Clock {
    uint64_t ticks = 0;
  };
  const Reg result = at.kernel().builder.new_register();
  at.emit_action({.results = {{result, type}}}, [=](Subgroup& warp, Mask lanes) {
    const uint64_t ticks = warp.workgroup().state<Clock>().ticks += 1000;
    for_each_lane(lanes, [&](int lane) { warp[result][lane] = ticks & low_bits(bits_of(type)); });
  });
  return result;
}

// Cooperative groups count their warps in shared memory that the driver reserves and clears.
Reg reserved_shared_memory(Lowering& at) {
  struct Reserved {
    bool is_cleared = false;
  };
  const Reg address = at.kernel().names.reserved_shared_memory().reg;
  at.emit_action({.operands = {{address}}, .flow = Custom::Flow::Memory}, [=](Subgroup& warp, Mask lanes) {
    const int lane = std::countr_zero(lanes);
    const uint64_t key = window_of(Space::Shared) + warp[address][lane];
    if (!std::exchange(warp.workgroup().state<Reserved>().is_cleared, true)) {
      warp.write(lane, Space::Shared, warp[address][lane], std::array<std::byte, Names::kReservedBytes>{});
      warp.release(key);
    }
    warp.acquire(key);
  });
  return address;
}

}  // namespace

std::optional<Reg> special_register(Lowering& at, std::string_view name) {
  const Kernel& kernel = at.kernel();
  if (const size_t dot = name.find('.'); dot != std::string_view::npos) {
    const size_t axis = std::string_view("xyz").find(name.substr(dot + 1));
    return axis < 3 ? along_axis(at, name.substr(0, dot), axis) : std::nullopt;
  }
  if (name == "%laneid") return kernel.lane;
  if (name == "%warpid") return builtin(at, Builtin::Subgroup);
  if (name == "%nwarpid") return at.constant(64);
  if (name == "%dynamic_smem_size") return at.constant(kernel.launch.dynamic_shared_bytes);
  if (name == "%cluster_ctarank") return rank_in_cluster(at);
  if (name == "%cluster_nctarank") return at.constant(count_of(kernel.cluster));
  if (name == "%is_explicit_cluster") return at.constant(count_of(kernel.cluster) > 1);
  if (name.starts_with("%lanemask_")) return lane_mask(at, name.substr(name.find('_') + 1));
  if (name == "%reserved_smem_offset_1") return reserved_shared_memory(at);
  // The driver puts the address of such a barrier in these.
  if (name == "%envreg1" || name == "%envreg2") throw Lacking{"grid-wide barriers"};
  if (name == "%clock" || name == "%globaltimer_lo") return read_clock(at, Type::U32);
  if (name == "%clock64" || name == "%globaltimer") return read_clock(at, Type::U64);
  for (const std::string_view start :
       {"%envreg", "%smid", "%nsmid", "%gridid", "%pm", "%clock", "%globaltimer", "%total_", "%aggr_", "%reserved_",
        "%current_", "%tid", "%ntid", "%ctaid", "%nctaid"}) {
    if (name.starts_with(start)) throw Lacking{std::string(name)};
  }
  return std::nullopt;
}

}  // namespace wg::emulator::ptx
