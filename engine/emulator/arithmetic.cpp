#include "engine/emulator/arithmetic.h"

#include <algorithm>
#include <cfenv>
#include <cmath>

#include "engine/emulator/workgroup.h"

namespace wg::emulator {
namespace {

// The functions that are always inlined say what each Op does, once. A handler calls them with a constant Op and Type,
// which leaves just the one operation in its loop.

using Wide = __int128;

[[gnu::always_inline]] inline Wide value_of(Type type, uint64_t bits) {
  return type == Type::U64 ? Wide{bits} : Wide{to_integer(type, bits)};
}

uint64_t clamp_to(Type type, Wide value) {
  const Wide highest = low_bits(bits_of(type) - is_signed(type));
  const Wide lowest = is_signed(type) ? -highest - 1 : 0;
  return static_cast<uint64_t>(std::clamp(value, lowest, highest)) & low_bits(bits_of(type));
}

template <typename Number>
[[gnu::always_inline]] inline uint64_t compare(uint8_t relations, Number a, Number b) {
  const int relation = (a < b) * kLess + (a == b) * kEqual + (a > b) * kGreater;
  return ((relation == 0 ? kUnordered : relation) & relations) != 0;
}

[[gnu::always_inline]] inline uint64_t divide(Op op, Type type, uint64_t a, uint64_t b) {
  const int64_t x = to_integer(type, a);
  const int64_t y = to_integer(type, b);
  if (y == 0) return ~uint64_t{0};
  if (type == Type::U64) return op == Op::Divide ? a / b : a % b;
  if (y == -1) return op == Op::Divide ? 0 - a : 0;
  if (op == Op::Divide) return x / y;
  const int64_t rest = x % y;
  return op == Op::Modulo && rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

uint64_t reverse_bits(uint64_t bits, int count) {
  uint64_t reversed = 0;
  for (int bit = 0; bit < count; ++bit) reversed = reversed << 1 | (bits >> bit & 1);
  return reversed;
}

[[gnu::always_inline]] inline uint64_t shift_right(Type type, uint64_t a, uint32_t count) {
  if (is_signed(type)) return to_integer(type, a) >> std::min(count, 63U);
  return count >= 64 ? 0 : static_cast<uint64_t>(to_integer(type, a)) >> count;
}

[[gnu::always_inline]] inline uint64_t extract(Type type, uint64_t a, uint32_t first, uint32_t count) {
  if (count == 0) return 0;
  const uint32_t unused = 64 - std::min(count, 64U);
  const uint64_t at_top = shift_right(type, a, first) << unused;
  return is_signed(type) ? static_cast<int64_t>(at_top) >> unused : at_top >> unused;
}

// Bits past the type's width are left as they fall.
[[gnu::always_inline]] inline uint64_t wrapping(Op op, Type type, const Instruction& at, uint64_t a, uint64_t b,
                                                uint64_t c) {
  const Wide x = value_of(type, a);
  const Wide y = value_of(type, b);
  const auto count = static_cast<uint32_t>(b);
  switch (op) {
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::MultiplyAdd: return a * b + c;
    case Op::Divide:
    case Op::Remainder:
    case Op::Modulo: return divide(op, type, a, b);
    case Op::Negate: return 0 - a;
    case Op::Absolute: return x < 0 ? 0 - a : a;
    case Op::Minimum: return x < y ? a : b;
    case Op::Maximum: return x < y ? b : a;
    case Op::Compare: return compare(at.mode, x, y);
    case Op::MultiplyHigh:
      return static_cast<uint64_t>(static_cast<__uint128_t>(x) * static_cast<__uint128_t>(y) >> bits_of(type));
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return ~a;
    case Op::ShiftLeft: return count >= 64 ? 0 : a << count;
    case Op::ShiftRight: return shift_right(type, a, count);
    case Op::Extract: return extract(type, a, count, static_cast<uint32_t>(c));
    case Op::Insert: {
      const uint64_t field = low_bits(at.mode) << at.immediate % 64;
      return (a & ~field) | (b << at.immediate % 64 & field);
    }
    case Op::CountOnes: return std::popcount(a & low_bits(bits_of(type)));
    case Op::ReverseBits: return reverse_bits(a, bits_of(type));
    default: return 0;
  }
}

uint64_t evaluate_integer(const Instruction& at, uint64_t a, uint64_t b, uint64_t c) {
  const Wide x = value_of(at.type, a);
  if (at.op == Op::HighestOne) return static_cast<uint32_t>(std::bit_width(static_cast<uint64_t>(x < 0 ? ~x : x)) - 1);
  if (at.op == Op::LowestOne) return x == 0 ? UINT32_MAX : std::countr_zero(a);
  if (at.has(kSaturate)) {
    const Wide y = value_of(at.type, b);
    if (at.op == Op::Add) return clamp_to(at.type, x + y);
    if (at.op == Op::Subtract) return clamp_to(at.type, x - y);
    if (at.op == Op::MultiplyAdd && at.type != Type::U64) return clamp_to(at.type, x * y + value_of(at.type, c));
  }
  return wrapping(at.op, at.type, at, a, b, c) & low_bits(bits_of(at.type));
}

template <typename Real>
[[gnu::always_inline]] inline Real real_arithmetic(Op op, Real a, Real b, Real c) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::MultiplyAdd: return std::fma(a, b, c);
    case Op::Divide: return a / b;
    case Op::Remainder: return std::fmod(a, b);
    case Op::Modulo: return a - b * std::floor(a / b);
    case Op::Negate: return -a;
    case Op::Absolute: return std::abs(a);
    case Op::Minimum: return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b;
    case Op::Maximum: return a > b || std::isnan(b) || (a == b && !std::signbit(a)) ? a : b;
    default: return 0;
  }
}

double math(Math function, double a, double b) {
  switch (function) {
    case Math::Sqrt: return std::sqrt(a);
    case Math::InverseSqrt: return 1 / std::sqrt(a);
    case Math::Reciprocal: return 1 / a;
    case Math::Exp: return std::exp(a);
    case Math::Exp2: return std::exp2(a);
    case Math::Log: return std::log(a);
    case Math::Log2: return std::log2(a);
    // GPUs take the logarithm, so a negative base gives a NaN.
    case Math::Pow: return a < 0 ? NAN : std::pow(a, b);
    case Math::Ldexp: return std::ldexp(a, static_cast<int>(b));
    case Math::Sin: return std::sin(a);
    case Math::Cos: return std::cos(a);
    case Math::Tan: return std::tan(a);
    case Math::Asin: return std::asin(a);
    case Math::Acos: return std::acos(a);
    case Math::Atan: return std::atan(a);
    case Math::Atan2: return std::atan2(a, b);
    case Math::Sinh: return std::sinh(a);
    case Math::Cosh: return std::cosh(a);
    case Math::Tanh: return std::tanh(a);
    case Math::Asinh: return std::asinh(a);
    case Math::Acosh: return std::acosh(a);
    case Math::Atanh: return std::atanh(a);
    case Math::Floor: return std::floor(a);
    case Math::Ceil: return std::ceil(a);
    case Math::Trunc: return std::trunc(a);
    case Math::RoundEven: return std::nearbyint(a);
    case Math::Round: return std::round(a);
    case Math::Sign: return (a > 0) - (a < 0);
    case Math::CopySign: return std::copysign(a, b);
  }
  return 0;
}

double flushed(Type type, double value) {
  const double smallest = type == Type::F64 ? 0x1p-1022 : (type == Type::F16 ? 0x1p-14 : 0x1p-126);
  return std::abs(value) < smallest ? std::copysign(0.0, value) : value;
}

double operand(const Instruction& at, Type type, uint64_t bits) {
  return at.has(kFlush) ? flushed(type, to_real(type, bits)) : to_real(type, bits);
}

uint64_t finish(const Instruction& at, double value) {
  if (at.has(kSaturate)) value = value > 0 ? std::min(value, 1.0) : 0;
  const uint64_t bits = from_real(at.type, value, at.rounding, at.has(kFinite));
  return at.has(kFlush) ? from_real(at.type, flushed(at.type, to_real(at.type, bits))) : bits;
}

// While it lives, the processor rounds in a direction.
class DirectedRounding {
 public:
  explicit DirectedRounding(Rounding rounding)
      : is_set_(rounding != Rounding::NearestEven && rounding != Rounding::NearestAway) {
    if (!is_set_) return;
    std::fesetround(rounding == Rounding::Zero ? FE_TOWARDZERO : (rounding == Rounding::Up ? FE_UPWARD : FE_DOWNWARD));
  }
  DirectedRounding(const DirectedRounding&) = delete;
  DirectedRounding& operator=(const DirectedRounding&) = delete;
  ~DirectedRounding() {
    if (is_set_) std::fesetround(FE_TONEAREST);
  }

 private:
  bool is_set_;
};

uint64_t evaluate_real(const Instruction& at, uint64_t a, uint64_t b, uint64_t c) {
  const bool takes_exponent = at.op == Op::Math && at.mode == mode_of(Math::Ldexp);
  // They are volatile so that the compiler cannot move the operation past a change of rounding.
  const volatile double x = operand(at, at.type, a);
  const volatile double y = operand(at, takes_exponent ? Type::I32 : at.type, b);
  const volatile double z = operand(at, at.type, c);
  if (at.op == Op::Compare) return compare<double>(at.mode, x, y);
  if (at.has(kKeepNan) && (std::isnan(x) || std::isnan(y))) return from_real(at.type, NAN);
  const bool is_plain_f32 = at.type == Type::F32 && at.rounding == Rounding::NearestEven && at.op != Op::Math;
  if (is_plain_f32)
    return finish(at, real_arithmetic(at.op, static_cast<float>(x), static_cast<float>(y), static_cast<float>(z)));
  volatile double result = 0;
  {
    const DirectedRounding rounding(at.rounding);
    result = at.op == Op::Math ? math(static_cast<Math>(at.mode), x, y) : real_arithmetic<double>(at.op, x, y, z);
  }
  return finish(at, result);
}

double round_to_integer(double value, Rounding rounding) {
  constexpr Math kFunctions[] = {Math::RoundEven, Math::Trunc, Math::Floor, Math::Ceil, Math::Round};
  return math(kFunctions[mode_of(rounding)], value, 0);
}

// An integer as a double that rounds to any narrower float just as the integer does.
double rounded_to_odd(Wide value) {
  const auto magnitude = static_cast<uint64_t>(value < 0 ? -value : value);
  const int dropped = std::max(static_cast<int>(std::bit_width(magnitude)) - 53, 0);
  const uint64_t kept = magnitude >> dropped | ((magnitude & low_bits(dropped)) != 0);
  return static_cast<double>(kept << dropped) * (value < 0 ? -1 : 1);
}

uint64_t convert(const Instruction& at, uint64_t a) {
  if (is_float(at.from)) {
    const double value = operand(at, at.from, a);
    if (is_float(at.type)) return finish(at, value);
    if (std::isnan(value)) return 0;
    return clamp_to(at.type, static_cast<Wide>(std::clamp(round_to_integer(value, at.rounding), -0x1p65, 0x1p65)));
  }
  const Wide value = value_of(at.from, a);
  if (!is_float(at.type))
    return at.has(kSaturate) ? clamp_to(at.type, value) : static_cast<uint64_t>(value) & low_bits(bits_of(at.type));
  if (at.type != Type::F64) return finish(at, rounded_to_odd(value));
  const DirectedRounding rounding(at.rounding);
  const volatile uint64_t bits = a;
  const volatile double result = to_real(at.from, bits);
  return finish(at, result);
}

template <typename Compute>
[[gnu::always_inline]] inline void map_lanes(Subgroup& subgroup, const Instruction& at, Mask lanes, Compute compute) {
  uint64_t* result = subgroup[at.result];
  const uint64_t* a = subgroup[at.a];
  const uint64_t* b = subgroup[at.b];
  const uint64_t* c = subgroup[at.c];
  for_each_lane(lanes, [&](int lane) { result[lane] = compute(a[lane], b[lane], c[lane]); });
}

void run_any(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  map_lanes(subgroup, at, lanes, [&](uint64_t a, uint64_t b, uint64_t c) { return evaluate(at, a, b, c); });
}

void run_move(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  map_lanes(subgroup, at, lanes, [](uint64_t a, uint64_t, uint64_t) { return a; });
}

void run_select(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  map_lanes(subgroup, at, lanes, [](uint64_t a, uint64_t b, uint64_t c) { return c % 2 == 1 ? a : b; });
}

void run_resize(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  const Type from = at.from;
  const uint64_t kept = low_bits(bits_of(at.type));
  map_lanes(subgroup, at, lanes, [=](uint64_t a, uint64_t, uint64_t) { return to_integer(from, a) & kept; });
}

float as_f32(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

template <Op kOp, Type kType>
[[gnu::flatten]] void run_typed(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  map_lanes(subgroup, at, lanes, [&](uint64_t a, uint64_t b, uint64_t c) -> uint64_t {
    if constexpr (kType != Type::F32) {
      return wrapping(kOp, kType, at, a, b, c) & low_bits(bits_of(kType));
    } else if constexpr (kOp == Op::Compare) {
      return compare(at.mode, as_f32(a), as_f32(b));
    } else {
      return std::bit_cast<uint32_t>(real_arithmetic(kOp, as_f32(a), as_f32(b), as_f32(c)));
    }
  });
}

template <Type kType, Op... kOps>
Handler one_of(Op op) {
  Handler handler = run_any;
  ((handler = op == kOps ? run_typed<kOps, kType> : handler), ...);
  return handler;
}

template <Type kType>
Handler integer_handler(Op op) {
  using enum Op;
  return one_of<kType, Add, Subtract, Multiply, MultiplyAdd, Divide, Remainder, Modulo, Minimum, Maximum, Compare, And,
                Or, Xor, ShiftLeft, ShiftRight, Extract, Insert>(op);
}

}  // namespace

uint64_t evaluate(const Instruction& instruction, uint64_t a, uint64_t b, uint64_t c) {
  switch (instruction.op) {
    case Op::Move: return a;
    case Op::Undefined: return 0;
    case Op::Select: return c % 2 == 1 ? a : b;
    case Op::Convert: return convert(instruction, a);
    default: break;
  }
  return is_float(instruction.type) ? evaluate_real(instruction, a, b, c) : evaluate_integer(instruction, a, b, c);
}

uint64_t combine(Combine how, Type type, uint64_t held, uint64_t operand, uint64_t expected) {
  const uint64_t kept = low_bits(bits_of(type));
  held &= kept;
  operand &= kept;
  constexpr Op kOps[] = {Op::Add, Op::Multiply, Op::Minimum, Op::Maximum, Op::And, Op::Or, Op::Xor};
  switch (how) {
    case Combine::Exchange: return operand;
    case Combine::CompareExchange: return held == (expected & kept) ? operand : held;
    case Combine::Increment: return held >= operand ? 0 : held + 1;
    case Combine::Decrement: return held == 0 || held > operand ? operand : held - 1;
    default: return evaluate({.op = kOps[mode_of(how)], .type = type}, held, operand, 0);
  }
}

uint64_t identity_of(Combine how, Type type) {
  switch (how) {
    case Combine::Multiply: return is_float(type) ? from_real(type, 1) : 1;
    case Combine::Minimum: return is_float(type) ? from_real(type, INFINITY) : clamp_to(type, Wide{1} << 64);
    case Combine::Maximum: return is_float(type) ? from_real(type, -INFINITY) : clamp_to(type, -(Wide{1} << 64));
    case Combine::And: return low_bits(bits_of(type));
    default: return 0;
  }
}

Handler handler_of(const Instruction& instruction) {
  using enum Op;
  const Op op = instruction.op;
  if (op == Move) return run_move;
  if (op == Select) return run_select;
  const bool has_options = (instruction.flags & (kSaturate | kFinite | kFlush | kKeepNan)) != 0;
  if (has_options || instruction.rounding != Rounding::NearestEven) return run_any;
  if (op == Convert) return is_float(instruction.from) || is_float(instruction.type) ? run_any : run_resize;
  switch (instruction.type) {
    case Type::Bool: return one_of<Type::Bool, And, Or, Xor, Not>(op);
    case Type::U32: return integer_handler<Type::U32>(op);
    case Type::I32: return integer_handler<Type::I32>(op);
    case Type::U64: return integer_handler<Type::U64>(op);
    case Type::I64: return integer_handler<Type::I64>(op);
    case Type::F32:
      return one_of<Type::F32, Add, Subtract, Multiply, MultiplyAdd, Divide, Negate, Minimum, Maximum, Compare>(op);
    default: return run_any;
  }
}

}  // namespace wg::emulator
