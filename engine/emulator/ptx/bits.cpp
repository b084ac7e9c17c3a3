// Shifts, bit fields and byte permutations.
#include <algorithm>

#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {
namespace {

// Of the instruction's first operands, as 32-bit numbers.
void apply(Lowering& at, LaneFunction function, size_t arity, int64_t immediate) {
  at.assign(at.destination(0), at.function(function, Type::U32, at.source(1, Type::U32), at.source(2, Type::U32),
                                           arity > 2 ? at.source(3, Type::U32) : 0, immediate));
}

void lower_shift(Lowering& at) {
  const Type type = at.take_type();
  const Op op = at.name() == "shl" ? Op::ShiftLeft : Op::ShiftRight;
  at.assign(at.destination(0), {.op = op, .type = type, .a = at.source(1, type), .b = at.source(2, Type::U32)});
}

enum Form { kClamps = 1, kLeft = 2, kSigned = 4 };

int take_clamping(Lowering& at) { return at.take_one({"wrap", "clamp"}) * kClamps; }

int count_for(uint64_t count, int64_t form) {
  return static_cast<int>((form & kClamps) != 0 ? std::min<uint64_t>(count, 32) : count % 32);
}

uint64_t funnel_shift(uint64_t low, uint64_t high, uint64_t count, int64_t form) {
  const uint64_t both = high << 32 | low;
  const int shift = count_for(count, form);
  return static_cast<uint32_t>((form & kLeft) != 0 ? both << shift >> 32 : both >> shift);
}

void lower_funnel_shift(Lowering& at) {
  at.take_type();
  const int direction = at.take_one({"r", "l"}) * kLeft;
  apply(at, funnel_shift, 3, direction | take_clamping(at));
}

uint64_t bit_mask(uint64_t first, uint64_t count, uint64_t /*c*/, int64_t form) {
  return static_cast<uint32_t>(low_bits(count_for(count, form)) << count_for(first, form));
}

void lower_bit_mask(Lowering& at) {
  at.take_type();
  apply(at, bit_mask, 2, take_clamping(at));
}

uint64_t extend(uint64_t value, uint64_t count, uint64_t /*c*/, int64_t form) {
  const int kept = count_for(count, form);
  const bool is_negative = (form & kSigned) != 0 && kept > 0 && (value >> (kept - 1) & 1) != 0;
  return static_cast<uint32_t>(is_negative ? value | ~low_bits(kept) : value & low_bits(kept));
}

void lower_extend(Lowering& at) {
  const int sign = is_signed(at.take_type()) ? kSigned : 0;
  apply(at, extend, 2, sign | take_clamping(at));
}

// In a 32-bit word, only the low byte of a field's position or length counts.
Reg field_number(Lowering& at, size_t index, Type word) {
  const Reg number = at.source(index, Type::U32);
  return bytes_of(word) == 4 ? at.convert(Type::U8, Type::U32, number) : number;
}

void lower_field_extract(Lowering& at) {
  const Type type = at.take_type();
  at.assign(at.destination(0), {.op = Op::Extract,
                                .type = type,
                                .a = at.source(1, type),
                                .b = field_number(at, 2, type),
                                .c = field_number(at, 3, type)});
}

void lower_field_insert(Lowering& at) {
  const Type type = at.take_type();
  const Reg field = at.source(1, type);
  const Reg whole = at.source(2, type);
  const Reg first = field_number(at, 3, type);
  const Reg ones = at.compute(Op::Extract, type, at.constant(UINT64_MAX), 0, field_number(at, 4, type));
  const Reg mask = at.compute(Op::ShiftLeft, type, ones, first);
  const Reg inserted = at.compute(Op::And, type, at.compute(Op::ShiftLeft, type, field, first), mask);
  const Reg kept = at.compute(Op::And, type, whole, at.compute(Op::Not, type, mask));
  at.assign(at.destination(0), {.op = Op::Or, .type = type, .a = kept, .b = inserted});
}

// clz and bfind.
void lower_highest_one(Lowering& at) {
  const Type type = at.take_type();
  const Instruction find{.op = Op::HighestOne, .type = type, .a = at.source(1, type)};
  if (at.name() == "bfind" && !at.take("shiftamt")) return at.assign(at.destination(0), find);
  const Reg position = at.compute(find);
  const Instruction from_top{.op = Op::Subtract, .a = at.constant(bits_of(type) - 1), .b = position};
  if (at.name() == "clz") return at.assign(at.destination(0), from_top);
  const Reg is_none = at.compute(comparison(Type::I32, kLess, position, 0));
  at.assign(at.destination(0), {.op = Op::Select, .a = position, .b = at.compute(from_top), .c = is_none});
}

// The position of the nth one of the mask, counted from `base`, and downwards where n is negative.
uint64_t nth_one(uint64_t mask, uint64_t base, uint64_t nth, int64_t /*immediate*/) {
  const int64_t signed_nth = to_integer(Type::I32, nth);
  if (signed_nth == 0) return base < 32 && (mask >> base & 1) != 0 ? base : UINT32_MAX;
  int64_t left = std::abs(signed_nth);
  for (uint64_t position = base; position<32; position += signed_nth> 0 ? 1 : -1) {
    if ((mask >> position & 1) != 0 && --left == 0) return position;
  }
  return UINT32_MAX;
}

void lower_nth_one(Lowering& at) {
  at.take_type();
  apply(at, nth_one, 3, 0);
}

uint64_t look_up_bits(uint64_t a, uint64_t b, uint64_t c, int64_t table) {
  uint64_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if ((table >> row & 1) != 0)
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
  }
  return static_cast<uint32_t>(result);
}

void lower_look_up(Lowering& at) {
  at.take_type();
  apply(at, look_up_bits, 3, static_cast<uint8_t>(at.literal(4)));
}

// A mode stands for four selectors, of which the operand's low two bits choose one.
uint64_t permute(uint64_t a, uint64_t b, uint64_t selectors, int64_t mode) {
  constexpr uint16_t kModes[6][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                     {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                     {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  if (mode >= 0) selectors = kModes[mode][selectors % 4];
  const uint64_t bytes = b << 32 | a;
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint64_t byte = bytes >> selectors % 8 * 8 & 0xff;
    result |= ((selectors & 8) == 0 ? byte : byte / 0x80 * 0xff) << 8 * i;
  }
  return result;
}

void lower_permute(Lowering& at) {
  at.take_type();
  apply(at, permute, 3, at.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}).value_or(-1));
}

}  // namespace

Lowerers bit_lowerers() {
  return {{"shl", lower_shift},        {"shr", lower_shift},       {"shf", lower_funnel_shift},
          {"bmsk", lower_bit_mask},    {"szext", lower_extend},    {"bfe", lower_field_extract},
          {"bfi", lower_field_insert}, {"clz", lower_highest_one}, {"bfind", lower_highest_one},
          {"fns", lower_nth_one},      {"lop3", lower_look_up},    {"prmt", lower_permute}};
}

}  // namespace wg::emulator::ptx
