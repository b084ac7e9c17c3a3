// The part of Arithmetic that works on integers and conditions: their formulas, and where their bytes move.
#include <algorithm>

#include "engine/spirv/arithmetic.h"

namespace wg::spirv {
namespace {

using Step = ByteFlow::Step;

struct Meaning {
  spv::Op op;
  Operation operation;
  bool is_signed = true;
  bool is_swapped = false;
  bool is_negated = false;
};

constexpr Meaning kMeanings[] = {
    {spv::OpIAdd, Operation::Add},
    {spv::OpISub, Operation::Subtract},
    {spv::OpIMul, Operation::Multiply},
    {spv::OpSDiv, Operation::Divide},
    {spv::OpUDiv, Operation::Divide, false},
    {spv::OpSRem, Operation::Remainder},
    {spv::OpSMod, Operation::Remainder},
    {spv::OpUMod, Operation::Remainder, false},
    {spv::OpBitwiseAnd, Operation::BitAnd, false},
    {spv::OpBitwiseOr, Operation::BitOr},
    {spv::OpBitwiseXor, Operation::BitXor},
    {spv::OpShiftLeftLogical, Operation::ShiftLeft},
    {spv::OpShiftRightArithmetic, Operation::ShiftRight},
    {spv::OpShiftRightLogical, Operation::ShiftRight, false},
    {spv::OpSConvert, Operation::Convert},
    {spv::OpUConvert, Operation::Convert, false},
    {spv::OpLogicalAnd, Operation::Min},
    {spv::OpLogicalOr, Operation::Max},
    {spv::OpLogicalNot, Operation::Not},
    {spv::OpLogicalEqual, Operation::Equal},
    {spv::OpLogicalNotEqual, Operation::Equal, true, false, true},
    {spv::OpIEqual, Operation::Equal},
    {spv::OpINotEqual, Operation::Equal, true, false, true},
    {spv::OpSLessThan, Operation::Less},
    {spv::OpULessThan, Operation::Less, false},
    {spv::OpSGreaterThan, Operation::Less, true, true},
    {spv::OpUGreaterThan, Operation::Less, false, true},
    {spv::OpSGreaterThanEqual, Operation::Less, true, false, true},
    {spv::OpUGreaterThanEqual, Operation::Less, false, false, true},
    {spv::OpSLessThanEqual, Operation::Less, true, true, true},
    {spv::OpULessThanEqual, Operation::Less, false, true, true},
};

uint64_t ones(int64_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << std::max<int64_t>(count, 0)) - 1; }

}  // namespace

Expression Arithmetic::number_of(uint32_t op, const Lane& result, const Lane& left, const Lane& right) {
  const Meaning* meaning = std::ranges::find(kMeanings, static_cast<spv::Op>(op), &Meaning::op);
  if (meaning == std::end(kMeanings)) return result.number;
  const IntegerType type = left.integer_type(meaning->is_signed);
  const Expression number = meaning->is_swapped
                                ? expressions_.apply(meaning->operation, right.number, left.number, type)
                                : expressions_.apply(meaning->operation, left.number, right.number, type);
  return meaning->is_negated ? expressions_.apply(Operation::Not, number) : number;
}

Lane Arithmetic::scramble(const Lane& first, const Lane& second, Lane result) {
  const ByteFlow::Byte mixed = flow_.add(kBits);
  for (const Lane* operand : {&first, &second}) {
    for (const ByteFlow::Byte byte : operand->bytes) flow_.connect(byte, mixed, Step::Scramble);
  }
  std::fill_n(result.bytes.begin(), result.size, mixed);
  return result;
}

// The amount may vary, as where an index chooses one half of a word.
Lane Arithmetic::shift(const Lane& from, const Range& bits, bool is_left, Lane result) {
  if (bits.step % 8 != 0 || bits.phase % 8 != 0) return scramble(from, {}, result);
  result.bytes = {};
  for (int distance = 0; distance < from.size; ++distance) {
    if (bits.within(8 * distance, 8 * distance).is_empty()) continue;
    for (int byte = 0; byte < result.size; ++byte) {
      const int source = is_left ? byte - distance : byte + distance;
      if (source >= 0 && source < from.size) result.bytes[byte] = flow_.join(result.bytes[byte], from.bytes[source]);
    }
  }
  return result;
}

Lane Arithmetic::mask(uint32_t op, const Lane& from, uint64_t bits, Lane result) {
  constexpr uint8_t kSignBit = 0x80;
  for (int byte = 0; byte < result.size; ++byte) {
    const auto touched = static_cast<uint8_t>((op == spv::OpBitwiseAnd ? ~bits : bits) >> 8 * byte);
    ByteFlow::Byte& out = result.bytes[byte];
    if (touched == 0) {
      out = from.bytes[byte];
    } else if (touched == UINT8_MAX && op == spv::OpBitwiseAnd) {
      out = 0;
    } else {
      // A float whose sign is changed is still a float.
      out = flow_.add(kBits);
      flow_.connect(from.bytes[byte], out, touched == kSignBit && byte % 2 == 1 ? Step::Copy : Step::Scramble);
    }
  }
  return result;
}

Lane Arithmetic::combine_bits(uint32_t op, const Lane& left, const Lane& right, Lane result) {
  const Range left_range = expressions_.range_of(left.number);
  const Range right_range = expressions_.range_of(right.number);
  const bool has_mask = left_range.is_exact() || right_range.is_exact();
  // An "or" with a value that has zeros wherever the other has anything puts the two side by side.
  bool is_apart = op == spv::OpBitwiseOr;
  for (int byte = 0; byte < result.size; ++byte) {
    const auto is_zero = [&](const Lane& lane, const Range& range) {
      return lane.bytes[byte] == 0 || (range.is_exact() && static_cast<uint8_t>(range.low >> 8 * byte) == 0);
    };
    is_apart &= is_zero(left, left_range) || is_zero(right, right_range);
  }
  if (op == spv::OpBitwiseOr && (is_apart || !has_mask)) {
    result.bytes = join(left, right).bytes;
    return result;
  }
  if (right_range.is_exact()) return mask(op, left, right_range.low, result);
  if (left_range.is_exact()) return mask(op, right, left_range.low, result);
  return scramble(left, right, result);
}

Lane Arithmetic::evaluate_integer(uint32_t op, Lane result, const std::array<Lane, 4>& operands) {
  const Lane& left = operands[0];
  const Lane& right = operands[1];
  const auto range = [&](size_t operand) { return expressions_.range_of(operands[operand].number); };
  result = computed(result);
  result.number = number_of(op, result, left, right);
  switch (op) {
    case spv::OpIAdd:
      for (int byte = 0; byte < result.size; ++byte) {
        result.bytes[byte] = flow_.add();
        flow_.connect(left.bytes[byte], result.bytes[byte], Step::Add);
        flow_.connect(right.bytes[byte], result.bytes[byte], Step::Add);
      }
      return result;
    case spv::OpUConvert:
    case spv::OpSConvert: return shift(left, Range::exactly(0), false, result);
    case spv::OpShiftLeftLogical: return shift(left, range(1), true, result);
    case spv::OpShiftRightLogical:
    case spv::OpShiftRightArithmetic: return shift(left, range(1), false, result);
    case spv::OpBitwiseAnd:
    case spv::OpBitwiseOr:
    case spv::OpBitwiseXor: return combine_bits(op, left, right, result);
    case spv::OpBitFieldUExtract:
    case spv::OpBitFieldSExtract:
      if (!range(2).is_exact()) return scramble(left, {}, result);
      return mask(spv::OpBitwiseAnd, shift(left, range(1), false, result), ones(range(2).low), result);
    case spv::OpBitFieldInsert: {
      if (!range(3).is_exact()) return scramble(left, right, result);
      const uint64_t field = ones(range(3).low);
      const uint64_t cleared = range(2).is_exact() ? field << (range(2).low & 63) : 0;
      const Lane inserted = shift(mask(spv::OpBitwiseAnd, right, field, result), range(2), true, result);
      return join(inserted, mask(spv::OpBitwiseAnd, left, ~cleared, result));
    }
    default: return result;
  }
}

}  // namespace wg::spirv
