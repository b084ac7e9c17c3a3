// Constants, composites, casts and floats. Integers are in integer_arithmetic.cpp.
#include "engine/spirv/arithmetic.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace wg::spirv {
namespace {

using Step = ByteFlow::Step;

constexpr float kLeastF16 = -65504;
const Lane kF16{.dtype = "f16", .size = 2, .is_float = true};

// A scalar operand serves every lane of a vector.
Lane lane_of(const Value& value, size_t index) { return value.empty() ? Lane() : value[index % value.size()]; }

// These hand on another invocation's value, which is their second operand.
bool is_exchange(uint32_t op) {
  return is_within(op, spv::OpGroupNonUniformBroadcast, spv::OpGroupNonUniformBroadcastFirst) ||
         is_within(op, spv::OpGroupNonUniformShuffle, spv::OpGroupNonUniformShuffleDown) ||
         is_within(op, spv::OpGroupNonUniformQuadBroadcast, spv::OpGroupNonUniformQuadSwap);
}

// A search for a maximum starts from -Inf, which the first element replaces. So that constant explains no result.
constexpr Facts kKeptByMax = kNan | kInf;
constexpr Facts kKeptByMin = kNan | kNegativeInf;

// Of the operands' constants, only those in `kept` reach the result.
Lane keep_only(ByteFlow& flow, const Lane& result, std::initializer_list<Lane> operands, Facts kept) {
  if (result.size == 0) return result;
  for (const Lane& operand : operands) flow.connect(operand.top(), result.top(), Step::Carry, kept);
  return result;
}

}  // namespace

Lane Arithmetic::computed(Lane lane) {
  for (int byte = 0; byte < lane.size; ++byte)
    lane.bytes[byte] = flow_.shared(lane.is_float ? facts_of_float(lane.dtype, byte) | kComputed : kInteger);
  lane.number = lane.is_float ? 0 : expressions_.unknown(lane.size == 0 ? Range::between(0, 1) : Range());
  return lane;
}

Value Arithmetic::computed(uint32_t type) {
  Value value = lanes_.blank(type);
  for (Lane& lane : value) lane = computed(lane);
  return value;
}

Lane Arithmetic::loaded(Lane lane) {
  lane = computed(lane);
  for (int byte = 0; byte < lane.size; ++byte)
    lane.bytes[byte] = flow_.add(lane.is_float ? facts_of_float(lane.dtype, byte) : kUntyped);
  return lane;
}

Lane Arithmetic::join(Lane first, const Lane& second) {
  for (int byte = 0; byte < first.size; ++byte) first.bytes[byte] = flow_.join(first.bytes[byte], second.bytes[byte]);
  return first;
}

Lane Arithmetic::constant(Lane lane, uint64_t bits) {
  for (int byte = 0; byte < lane.size; ++byte) {
    Facts facts = lane.is_float ? facts_of_float(lane.dtype, byte) : kUntyped;
    if (lane.is_float && byte == lane.size - 1) {
      facts |= classify(lane.dtype, bits) | classify(lane.dtype, bits) << kAsF16Shift;
      if (lane.dtype == "f32" && std::bit_cast<float>(static_cast<uint32_t>(bits)) < kLeastF16) facts |= kBelowF16;
    } else if (!lane.is_float && byte % 2 == 1) {
      const uint64_t pair = bits >> 8 * (byte - 1);
      facts |= classify("f16", pair) << kAsF16Shift | (byte == 7 ? classify("f64", bits) : classify("bf16", pair));
      if (lane.size == 4 && byte == 3 && std::bit_cast<float>(static_cast<uint32_t>(bits)) < kLeastF16)
        facts |= kBelowF16;
    }
    lane.bytes[byte] = flow_.shared(facts);
  }
  if (lane.is_float) return lane;
  const Range value = as_type(Range::exactly(static_cast<int64_t>(bits)), lane.integer_type(true));
  lane.number = value.is_exact() ? expressions_.constant(value.low) : expressions_.unknown();
  return lane;
}

Value Arithmetic::bitcast(const Value& from, Value to) {
  std::vector<std::pair<ByteFlow::Byte, const Lane*>> bytes;
  for (const Lane& lane : from) {
    for (int byte = 0; byte < lane.size; ++byte) bytes.emplace_back(lane.bytes[byte], &lane);
  }
  size_t next = 0;
  for (Lane& lane : to) {
    lane = computed(lane);
    if (bytes.empty() || lane.size == 0) continue;
    const Lane& source = *bytes[next % bytes.size()].second;
    for (int byte = 0; byte < lane.size; ++byte) lane.bytes[byte] = bytes[next++ % bytes.size()].first;
    if (!lane.is_float) {
      const bool is_same = source.size == lane.size || expressions_.is_address(source.number);
      if (is_same && source.number != 0) lane.number = source.number;
      continue;
    }
    if (source.dtype == lane.dtype) continue;
    const Lane bits = lane;
    for (int byte = 0; byte < lane.size; ++byte) {
      const Facts facts = facts_of_float(lane.dtype, byte);
      lane.bytes[byte] = flow_.add();
      flow_.read_as(bits.bytes[byte], facts);
      flow_.connect(bits.bytes[byte], lane.bytes[byte], Step::Cast);
      flow_.connect(bits.top(), lane.bytes[byte], Step::CastTop, facts);
    }
  }
  return to;
}

Lane Arithmetic::carry(const Lane& result, std::initializer_list<std::pair<Lane, Step>> operands) {
  Lane lane = computed(result);
  if (lane.size == 0) return lane;
  lane.bytes[lane.size - 1] = flow_.add(flow_.facts_of(lane.top()));
  for (const auto& [operand, step] : operands) flow_.connect(operand.top(), lane.top(), step);
  return lane;
}

Lane Arithmetic::convert_float(const Lane& from, Lane result) {
  if (result.size <= from.size) return carry(result, {{from, Step::Narrow}});
  for (int byte = 0; byte < result.size; ++byte) result.bytes[byte] = flow_.add(facts_of_float(result.dtype, byte));
  flow_.connect(from.top(), result.top(), Step::Widen);
  return result;
}

Lane Arithmetic::evaluate_float(uint32_t op, const Lane& result, const std::array<Lane, 4>& operands) {
  const auto& [first, second, third, fourth] = operands;
  switch (op) {
    // Adding a constant such as -1e9 masks an element, where multiplying by one would overflow.
    case spv::OpFAdd: return keep_only(flow_, carry(result, {}), {first, second}, kNotFinite | kBelowF16);
    case spv::OpFConvert: return convert_float(first, result);
    case spv::OpFNegate: return carry(result, {{first, Step::Negate}});
    case spv::OpFSub: return carry(result, {{first, Step::Carry}, {second, Step::Subtract}});
    case spv::OpFDiv:
    case spv::OpQuantizeToF16: return carry(result, {{first, Step::Carry}});
    case spv::OpFMul:
    case spv::OpVectorTimesScalar:
    case spv::OpMatrixTimesScalar: return carry(result, {{first, Step::Carry}, {second, Step::Carry}});
    case spv::OpGroupNonUniformFMin: return keep_only(flow_, carry(result, {}), {third}, kKeptByMin);
    case spv::OpGroupNonUniformFMax: return keep_only(flow_, carry(result, {}), {third}, kKeptByMax);
    default: return computed(result);
  }
}

Value Arithmetic::evaluate_extended(const Instruction& at, const Lookup& value_of) {
  if (module_.definition(at[0]).text(0) != "GLSL.std.450") return computed(at.type);
  const Value& first = value_of(at[2]);
  Value result = lanes_.blank(at.type);
  if (at[1] == GLSLstd450PackDouble2x32 || at[1] == GLSLstd450UnpackDouble2x32) return bitcast(first, result);
  if (at[1] == GLSLstd450PackHalf2x16)
    return bitcast({convert_float(lane_of(first, 0), kF16), convert_float(lane_of(first, 1), kF16)}, result);
  const Value unpacked = at[1] == GLSLstd450UnpackHalf2x16 ? bitcast(first, {kF16, kF16}) : Value();
  for (size_t index = 0; index < result.size(); ++index) {
    Lane& lane = result[index];
    const Lane a = lane_of(first, index);
    const Lane b = lane_of(value_of(at[3]), index);
    const Lane c = lane_of(value_of(at[4]), index);
    const bool is_signed = at[1] == GLSLstd450SMin || at[1] == GLSLstd450SMax || at[1] == GLSLstd450SClamp;
    const auto bound = [&](Operation operation, Expression left, Expression right) {
      return expressions_.apply(operation, left, right, lane.integer_type(is_signed));
    };
    lane = computed(lane);
    switch (at[1]) {
      case GLSLstd450UnpackHalf2x16: lane = convert_float(lane_of(unpacked, index), lane); break;
      case GLSLstd450FMin:
      case GLSLstd450NMin: lane = keep_only(flow_, carry(lane, {}), {a, b}, kKeptByMin); break;
      case GLSLstd450FMax:
      case GLSLstd450NMax: lane = keep_only(flow_, carry(lane, {}), {a, b}, kKeptByMax); break;
      // A logarithm gives NaN outside its domain, which a library's code for it shows as a constant.
      case GLSLstd450Log:
      case GLSLstd450Log2:
        if (lane.size > 0)
          lane.bytes[lane.size - 1] = flow_.shared(flow_.facts_of(lane.top()) | kNan | kNan << kAsF16Shift);
        break;
      case GLSLstd450FMix: lane = carry(lane, {{a, Step::Carry}, {b, Step::Carry}}); break;
      case GLSLstd450Fma: lane = carry(lane, {{a, Step::Carry}, {b, Step::Carry}, {c, Step::Carry}}); break;
      case GLSLstd450UMin:
      case GLSLstd450SMin: lane.number = bound(Operation::Min, a.number, b.number); break;
      case GLSLstd450UMax:
      case GLSLstd450SMax: lane.number = bound(Operation::Max, a.number, b.number); break;
      case GLSLstd450UClamp:
      case GLSLstd450SClamp:
        lane.number = bound(Operation::Min, bound(Operation::Max, a.number, b.number), c.number);
        break;
      default: break;
    }
  }
  return result;
}

// The lanes of the result, in order, before they are given its type.
Value Arithmetic::evaluate_composite(const Instruction& at, const Lookup& value_of) {
  const auto find_part = [&](uint32_t composite, std::span<const uint32_t> indices) {
    Part part{module_.definition(composite).type};
    for (const uint32_t index : indices) {
      const Elements all = lanes_.elements(part);
      part = all.type == 0 ? lanes_.member(part, index) : Part{all.type, part.first_lane + index * all.lane_stride};
    }
    return part.first_lane;
  };
  Value lanes = value_of(at[0]);
  const auto put = [&](size_t index, const Lane& lane, bool is_certain) {
    if (index >= lanes.size()) return;
    lanes[index] = is_certain && !lanes[index].is_in_array ? lane : join(lanes[index], lane);
    if (!is_certain) lanes[index].number = 0;
  };
  switch (at.op) {
    case spv::OpCompositeExtract:
      lanes.erase(lanes.begin(), lanes.begin() + std::min(find_part(at[0], at.from(1)), lanes.size()));
      lanes.resize(std::min(lanes.size(), lanes_.blank(at.type).size()));
      return lanes;
    case spv::OpCompositeInsert:
      lanes = value_of(at[1]);
      for (size_t index = find_part(at[1], at.from(2)); const Lane& lane : value_of(at[0])) put(index++, lane, true);
      return lanes;
    case spv::OpVectorExtractDynamic:
      for (const Lane& lane : value_of(at[0])) put(0, lane, false);
      lanes.resize(1);
      return lanes;
    case spv::OpVectorInsertDynamic:
      for (size_t index = 0; index < lanes.size(); ++index) put(index, lane_of(value_of(at[1]), 0), false);
      return lanes;
    case spv::OpVectorShuffle: {
      lanes.insert(lanes.end(), value_of(at[1]).begin(), value_of(at[1]).end());
      Value chosen;
      for (const uint32_t index : at.from(2)) chosen.push_back(lane_of(lanes, index));
      return chosen;
    }
    default: break;
  }
  // The elements of an array fall onto the same lanes.
  const size_t count = lanes_.blank(at.type).size();
  size_t next = lanes.size();
  for (const uint32_t part : at.from(1)) {
    for (const Lane& lane : value_of(part)) {
      if (next < count) lanes.push_back(lane);
      if (next >= count && count > 0) put(next % count, lane, false);
      ++next;
    }
  }
  return lanes;
}

Value Arithmetic::evaluate(const Instruction& at, const Lookup& value_of) {
  Value result = lanes_.blank(at.type);
  const auto take = [&](const Value& lanes, bool keeps_numbers) {
    for (size_t index = 0; index < result.size(); ++index) {
      Lane& lane = result[index];
      const Lane given = lane_of(lanes, index);
      const bool keeps_number = keeps_numbers && given.number != 0 && !lane.is_in_array;
      lane.number = keeps_number ? given.number : computed(lane).number;
      lane.bytes = given.bytes;
    }
    return result;
  };
  switch (at.op) {
    case spv::OpSpecConstantOp:
      if (at[0] == spv::OpSpecConstantOp) return result;
      return evaluate({at[0], at.type, at.result, at.from(1)}, value_of);
    case spv::OpConstant:
    case spv::OpConstantNull:
    case spv::OpConstantTrue:
    case spv::OpConstantFalse:
    case spv::OpSpecConstant:
    case spv::OpSpecConstantTrue:
    case spv::OpSpecConstantFalse: {
      uint64_t bits = at.op == spv::OpConstantTrue;
      const std::string bytes = module_.bytes_of(at);
      std::memcpy(&bits, bytes.data(), std::min(bytes.size(), sizeof bits));
      for (Lane& lane : result) lane = constant(lane, lane.size == 0 ? bits != 0 : bits);
      return result;
    }
    case spv::OpUndef: return take({}, false);
    case spv::OpCopyObject:
    case spv::OpCopyLogical: return take(value_of(at[0]), true);
    case spv::OpConstantComposite:
    case spv::OpSpecConstantComposite:
    case spv::OpCompositeConstruct:
    case spv::OpCompositeExtract:
    case spv::OpCompositeInsert:
    case spv::OpVectorExtractDynamic:
    case spv::OpVectorInsertDynamic:
    case spv::OpVectorShuffle: return take(evaluate_composite(at, value_of), true);
    case spv::OpBitcast:
    case spv::OpConvertUToPtr:
    case spv::OpConvertPtrToU: return bitcast(value_of(at[0]), result);
    case spv::OpExtInst: return evaluate_extended(at, value_of);
    case spv::OpAny:
    case spv::OpAll: {
      Expression number = expressions_.constant(at.op == spv::OpAll ? 1 : 0);
      for (const Lane& lane : value_of(at[0]))
        number = expressions_.apply(at.op == spv::OpAll ? Operation::Min : Operation::Max, number, lane.number);
      return take({Lane{.number = number}}, true);
    }
    default: break;
  }
  if (is_exchange(at.op)) return take(value_of(at[1]), false);
  for (size_t index = 0; index < result.size(); ++index) {
    std::array<Lane, 4> operands;
    for (size_t operand = 0; operand < operands.size(); ++operand)
      operands[operand] = lane_of(value_of(at[operand]), index);
    Lane& lane = result[index];
    if (at.op == spv::OpSelect) {
      const auto& [condition, if_true, if_false, unused] = operands;
      const Range known = expressions_.range_of(condition.number);
      lane.bytes = (known.is(1) ? if_true : known.is(0) ? if_false : join(if_true, if_false)).bytes;
      if (!lane.is_float) lane.number = expressions_.select(condition.number, if_true.number, if_false.number);
    } else {
      lane = lane.is_float ? evaluate_float(at.op, lane, operands) : evaluate_integer(at.op, lane, operands);
    }
  }
  return result;
}

}  // namespace wg::spirv
