// Lowers subgroup operations. The order of the blocks brings lanes together for them.
#include <algorithm>

#include "engine/emulator/spirv/context.h"

namespace wg::emulator {
namespace {

constexpr uint32_t kOpGroupNonUniformRotate = 4431;

Reg ballot(SpirvContext& context, Reg condition) { return context.compute(Op::Ballot, Type::Bool, condition); }

Reg first_lane(SpirvContext& context) {
  return context.emit(Op::LowestOne, Type::U64, ballot(context, context.constant(1)));
}

Reg all_lanes(SpirvContext& context, Combine how, Reg condition) {
  return context.compute({.op = Op::Reduce, .type = Type::Bool, .mode = mode_of(how), .a = condition});
}

// The lanes of the subgroup that a vector of four words names.
Reg mask_of(SpirvContext& context, uint32_t id) {
  const Reg mask = context.repack(context.regs(id), Type::U32, Type::U64).at(0);
  return context.emit(Op::And, Type::U64, mask,
                      context.constant(low_bits(static_cast<int>(context.launch.subgroup_size))));
}

Reg bit_of(SpirvContext& context, Reg mask, Reg lane) {
  return context.emit(Op::Extract, Type::U64, mask, lane, context.constant(1));
}

Regs shuffled(SpirvContext& context, uint32_t id, Reg lane) {
  Regs value = context.regs(id);
  for (Reg& part : value) part = context.compute(Op::Shuffle, context.scalar_of(id), part, lane);
  return value;
}

Reg all_equal(SpirvContext& context, uint32_t id) {
  const Regs own = context.regs(id);
  const Regs first = shuffled(context, id, first_lane(context));
  Reg same = context.constant(1);
  for (size_t index = 0; index < own.size(); ++index)
    same = context.emit(Op::And, Type::Bool, same,
                        context.compare(context.scalar_of(id), kEqual, own[index], first[index]));
  return all_lanes(context, Combine::And, same);
}

Reg count_bits(SpirvContext& context, uint32_t operation, Reg mask) {
  if (operation != spv::GroupOperationReduce) {
    const Reg own = context.constant(operation == spv::GroupOperationInclusiveScan);
    const Reg count = context.emit(Op::Add, Type::U32, context.builtin(Builtin::Lane), own);
    mask = context.emit(Op::Extract, Type::U64, mask, 0, count);
  }
  return context.emit(Op::CountOnes, Type::U64, mask);
}

// The lane that each lane reads from.
Reg source_lane(SpirvContext& context, uint32_t op, const Spirv& at) {
  const Reg operand = context.reg(at[2]);
  if (op == spv::OpGroupNonUniformBroadcast || op == spv::OpGroupNonUniformShuffle) return operand;
  const Reg lane = context.builtin(Builtin::Lane);
  const auto within_cluster = [&](Reg wanted, uint32_t size) {
    const Reg first = context.emit(Op::And, Type::U32, lane, context.constant(~(size - 1)));
    return context.emit(Op::Or, Type::U32, first, context.emit(Op::And, Type::U32, wanted, context.constant(size - 1)));
  };
  switch (op) {
    case spv::OpGroupNonUniformShuffleXor: return context.emit(Op::Xor, Type::U32, lane, operand);
    case spv::OpGroupNonUniformShuffleUp: return context.emit(Op::Subtract, Type::U32, lane, operand);
    case spv::OpGroupNonUniformShuffleDown: return context.emit(Op::Add, Type::U32, lane, operand);
    case spv::OpGroupNonUniformQuadBroadcast: return within_cluster(operand, 4);
    case spv::OpGroupNonUniformQuadSwap:
      return context.emit(Op::Xor, Type::U32, lane, context.constant(context.literal(at[2]) + 1));
    default:
      return within_cluster(context.emit(Op::Add, Type::U32, lane, operand),
                            at.operands.size() > 3 ? context.literal(at[3]) : context.launch.subgroup_size);
  }
}

Regs reduce(SpirvContext& context, const Spirv& at) {
  using enum Combine;
  // In the order of their opcodes.
  constexpr Combine kCombines[] = {Add,     Add,     Multiply, Multiply, Minimum, Minimum, Minimum, Maximum,
                                   Maximum, Maximum, And,      Or,       Xor,     And,     Or,      Xor};
  const bool has_sign = at.op == spv::OpGroupNonUniformSMin || at.op == spv::OpGroupNonUniformSMax;
  Instruction reduction{.op = Op::Reduce,
                        .type = with_sign(context.types[at.type].scalar, has_sign),
                        .mode = mode_of(kCombines[at.op - spv::OpGroupNonUniformIAdd])};
  if (at[1] == spv::GroupOperationInclusiveScan) reduction.flags = kInclusive;
  if (at[1] == spv::GroupOperationExclusiveScan) reduction.flags = kExclusive;
  if (at[1] == spv::GroupOperationClusteredReduce)
    reduction.immediate = std::min<uint32_t>(context.literal(at[3]), kMostLanes);
  if (at[1] > spv::GroupOperationClusteredReduce) context.lacks("partitioned subgroup operations");
  Regs value = context.regs(at[2]);
  for (Reg& part : value) {
    reduction.a = part;
    part = context.compute(reduction);
  }
  return value;
}

Regs ballot_words(SpirvContext& context, uint32_t condition) {
  Regs words = context.repack({ballot(context, context.reg(condition))}, Type::U64, Type::U32);
  words.resize(4);
  return words;
}

// Empty for an instruction of another kind. The older KHR forms have no scope before their operands.
Regs lower(SpirvContext& context, const Spirv& at) {
  if (spirv::is_within(at.op, spv::OpGroupNonUniformIAdd, spv::OpGroupNonUniformLogicalXor)) return reduce(context, at);
  const uint32_t value = at[spirv::is_within(at.op, spv::OpSubgroupBallotKHR, spv::OpSubgroupAllEqualKHR) ? 0 : 1];
  switch (at.op) {
    case spv::OpGroupNonUniformElect: {
      const Reg lane = context.builtin(Builtin::Lane);
      return {context.compare(Type::U32, kEqual, lane, first_lane(context))};
    }
    case spv::OpSubgroupAllKHR:
    case spv::OpGroupNonUniformAll: return {all_lanes(context, Combine::And, context.reg(value))};
    case spv::OpSubgroupAnyKHR:
    case spv::OpGroupNonUniformAny: return {all_lanes(context, Combine::Or, context.reg(value))};
    case spv::OpSubgroupAllEqualKHR:
    case spv::OpGroupNonUniformAllEqual: return {all_equal(context, value)};
    case spv::OpSubgroupFirstInvocationKHR:
    case spv::OpGroupNonUniformBroadcastFirst: return shuffled(context, value, first_lane(context));
    case spv::OpSubgroupReadInvocationKHR: return shuffled(context, at[0], context.reg(at[1]));
    case spv::OpSubgroupBallotKHR:
    case spv::OpGroupNonUniformBallot: return ballot_words(context, value);
    case spv::OpGroupNonUniformInverseBallot: {
      const Reg lane = context.builtin(Builtin::Lane);
      return {bit_of(context, mask_of(context, value), lane)};
    }
    case spv::OpGroupNonUniformBallotBitExtract: return {bit_of(context, mask_of(context, value), context.reg(at[2]))};
    case spv::OpGroupNonUniformBallotBitCount: return {count_bits(context, at[1], mask_of(context, at[2]))};
    case spv::OpGroupNonUniformBallotFindLSB: return {context.emit(Op::LowestOne, Type::U64, mask_of(context, value))};
    case spv::OpGroupNonUniformBallotFindMSB: return {context.emit(Op::HighestOne, Type::U64, mask_of(context, value))};
    case spv::OpGroupNonUniformBroadcast:
    case spv::OpGroupNonUniformShuffle:
    case spv::OpGroupNonUniformShuffleXor:
    case spv::OpGroupNonUniformShuffleUp:
    case spv::OpGroupNonUniformShuffleDown:
    case spv::OpGroupNonUniformQuadBroadcast:
    case spv::OpGroupNonUniformQuadSwap:
    case kOpGroupNonUniformRotate: return shuffled(context, value, source_lane(context, at.op, at));
    default: return {};
  }
}

}  // namespace

bool lower_subgroup(SpirvContext& context, const Spirv& at) {
  Regs result = lower(context, at);
  if (result.empty()) return false;
  context.define(at, std::move(result));
  return true;
}

}  // namespace wg::emulator
