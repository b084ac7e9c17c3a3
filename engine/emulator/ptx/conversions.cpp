// cvt, between all of the integer and float types.
#include <algorithm>

#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {
namespace {

class Conversion {
 public:
  Conversion(Lowering& at, Type to, Type from)
      : at_(at),
        convert_{.op = Op::Convert, .type = to, .from = from},
        to_whole_(at.take_any({"rni", "rzi", "rmi", "rpi"})),
        flushes_(at.take("ftz")),
        has_relu_(at.take("relu")) {
    convert_.rounding =
        to_whole_ ? static_cast<Rounding>(*to_whole_) : at.take_rounding().value_or(Rounding::NearestEven);
    if (at.take("sat")) convert_.flags |= kSaturate;
    if (at.take("satfinite")) convert_.flags |= kFinite;
  }

  // The last instruction that converts the value.
  Instruction of(Reg value) {
    constexpr Math kRoundings[] = {Math::RoundEven, Math::Trunc, Math::Floor, Math::Ceil};
    const Type to = convert_.type;
    const Type from = convert_.from;
    // .ftz applies to the f32 side alone.
    if (flushes_ && from == Type::F32) value = at_.compute(flush(value));
    if (to_whole_ && is_float(to))
      value = at_.compute({.op = Op::Math, .type = from, .mode = mode_of(kRoundings[*to_whole_]), .a = value});
    // Before the conversion, so that a large negative number is not seen to overflow.
    if (has_relu_) value = at_.compute({.op = Op::Maximum, .type = from, .flags = kKeepNan, .a = value});
    Instruction last = convert_;
    last.a = value;
    if (is_float(from) && !is_float(to) && (from == Type::F64 || bytes_of(to) == 8)) return with_top_bit_for_nan(last);
    return flushes_ && to == Type::F32 && from != Type::F32 ? flush(at_.compute(last)) : last;
  }

 private:
  static Instruction flush(Reg value) {
    return {.op = Op::Convert, .type = Type::F32, .from = Type::F32, .flags = kFlush, .a = value};
  }

  // The narrower conversions give 0 for a NaN.
  Instruction with_top_bit_for_nan(const Instruction& convert) {
    const Reg is_nan = at_.compute(comparison(convert.from, kUnordered, convert.a, convert.a));
    const Reg top_bit = at_.constant(uint64_t{1} << (bits_of(convert.type) - 1));
    return {.op = Op::Select, .type = convert.type, .a = top_bit, .b = at_.compute(convert), .c = is_nan};
  }

  Lowering& at_;
  Instruction convert_;
  std::optional<int> to_whole_;
  bool flushes_;
  bool has_relu_;
};

// `width` is negative for signed fields.
uint64_t pack_saturated(uint64_t high, uint64_t low, uint64_t rest, int64_t width) {
  const int bits = static_cast<int>(std::abs(width));
  const auto highest = static_cast<int64_t>(low_bits(width < 0 ? bits - 1 : bits));
  const auto field = [&](uint64_t value) {
    return std::clamp(to_integer(Type::I32, value), width < 0 ? -highest - 1 : 0, highest) & low_bits(bits);
  };
  return static_cast<uint32_t>((rest << bits | field(high)) << bits | field(low));
}

void lower_pack(Lowering& at) {
  constexpr int kWidths[] = {2, 4, 8, 16, -2, -4, -8, -16};
  const int width = kWidths[at.take_one({"u2", "u4", "u8", "u16", "s2", "s4", "s8", "s16"})];
  at.ignore({"sat", "s32", "b32"});
  const Type type = Type::I32;
  at.assign(at.destination(0), at.function(pack_saturated, type, at.source(1, type), at.source(2, type),
                                           at.operand_count() > 3 ? at.source(3, type) : 0, width));
}

void lower_convert(Lowering& at) {
  if (at.take("pack")) return lower_pack(at);
  const Format to = at.take_format();
  const Format from = at.take_format();
  Conversion conversion(at, to.type, from.type);
  const Reg first = at.source(1, from.whole());
  if (to.count == 1) return at.assign_extended(at.destinations(0)[0], conversion.of(first));
  // Of two scalars, the first becomes the high half.
  const Reg low = from.count == 1 ? at.source(2, from.type) : at.element(first, from, 0);
  const Reg high = at.element(first, from, 1);
  at.pack(at.destination(0), to.type, {at.compute(conversion.of(low)), at.compute(conversion.of(high))});
}

}  // namespace

Lowerers conversion_lowerers() { return {{"cvt", lower_convert}}; }

}  // namespace wg::emulator::ptx
