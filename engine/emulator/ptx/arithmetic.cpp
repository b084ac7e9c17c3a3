// Integer and floating-point arithmetic, on scalars and packed pairs.
#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {
namespace {

// The operation with its type, rounding and flags. An approximate result is computed exactly.
Instruction take_operation(Lowering& at, Op op, Type type) {
  Instruction operation{.op = op, .type = type, .rounding = at.take_rounding().value_or(Rounding::NearestEven)};
  const bool is_approximate = at.take_any({"approx", "full"}).has_value();
  if (at.take("ftz") && (type != Type::F64 || is_approximate)) operation.flags |= kFlush;
  // ptxas takes these, but they are not documented, and do not round as they say.
  if (bytes_of(type) == 2 && operation.rounding != Rounding::NearestEven) throw Lacking{};
  if (at.take("sat")) operation.flags |= kSaturate;
  if (at.take("NaN")) operation.flags |= kKeepNan;
  return operation;
}

// Of min and max: compares magnitudes, and gives the result the sign of the operands' product.
Instruction with_product_sign(Lowering& at, Instruction operation) {
  const Type type = operation.type;
  const Reg sign = at.compute(Op::Xor, integer_type(bytes_of(type)), operation.a, operation.b);
  operation.a = at.compute(Op::Absolute, type, operation.a);
  operation.b = at.compute(Op::Absolute, type, operation.b);
  return {.op = Op::Math, .type = type, .mode = mode_of(Math::CopySign), .a = at.compute(operation), .b = sign};
}

// Applies it to each element of the instruction's operands.
void apply(Lowering& at, const Instruction& operation, Format format, size_t arity) {
  const bool has_relu = at.take("relu");
  const bool has_product_sign = at.take("xorsign") && at.take("abs");
  std::array<Reg, 3> sources{};
  for (size_t i = 0; i < arity; ++i) sources[i] = at.source(i + 1, format.whole());
  std::vector<Reg> elements;
  for (int index = 0; index < format.count; ++index) {
    Instruction one = operation;
    one.a = at.element(sources[0], format, index);
    if (arity > 1) one.b = at.element(sources[1], format, index);
    if (arity > 2) one.c = at.element(sources[2], format, index);
    if (has_product_sign) one = with_product_sign(at, one);
    if (has_relu) one = {.op = Op::Maximum, .type = format.type, .flags = kKeepNan, .a = at.compute(one)};
    if (format.count == 1) return at.assign(at.destination(0), one);
    elements.push_back(at.compute(one));
  }
  at.pack(at.destination(0), format.type, elements);
}

template <Op kOp, size_t kArity>
void lower_plain(Lowering& at) {
  const Format format = at.take_format();
  apply(at, take_operation(at, kOp, format.type), format, kArity);
}

template <Math kFunction>
void lower_math(Lowering& at) {
  const Format format = at.take_format();
  Instruction operation = take_operation(at, Op::Math, format.type);
  operation.mode = mode_of(kFunction);
  apply(at, operation, format, 1);
}

void lower_copysign(Lowering& at) {
  const Type type = at.take_type();
  const Reg sign = at.source(1, type);
  at.assign(at.destination(0),
            {.op = Op::Math, .type = type, .mode = mode_of(Math::CopySign), .a = at.source(2, type), .b = sign});
}

void add_with_carry(Lowering& at, Type type, Reg a, Reg b, Reg carry_in) {
  const Type whole = integer_type(bytes_of(type));
  const Reg partial = at.compute(Op::Add, whole, a, b);
  const Reg sum = at.compute(Op::Add, whole, partial, carry_in);
  if (at.take("cc")) {
    const Reg first = at.compute(comparison(whole, kLess, partial, a));
    const Reg second = at.compute(comparison(whole, kLess, sum, partial));
    at.assign(at.kernel().carry, {.op = Op::Or, .type = Type::Bool, .flags = kHidden, .a = first, .b = second});
  }
  at.assign(at.destination(0), {.op = Op::Move, .type = type, .a = sum});
}

bool uses_carry(const Lowering& at) { return at.name().ends_with('c') || at.has("cc"); }
Reg carry_or(const Lowering& at, uint64_t plain) {
  return at.name().ends_with('c') ? at.kernel().carry : at.constant(plain);
}

void lower_add(Lowering& at) {
  if (!uses_carry(at)) return lower_plain<Op::Add, 2>(at);
  const Type type = at.take_type();
  add_with_carry(at, type, at.source(1, type), at.source(2, type), carry_or(at, 0));
}

// As the hardware does it: the complement is added, so the flag is set where nothing is borrowed.
void lower_subtract(Lowering& at) {
  if (!uses_carry(at)) return lower_plain<Op::Subtract, 2>(at);
  const Type type = at.take_type();
  add_with_carry(at, type, at.source(1, type), at.compute(Op::Not, type, at.source(2, type)), carry_or(at, 1));
}

// Of the low 24 bits of each. The product has 48, of which the high half is the top 32.
Instruction product_of_24_bits(Lowering& at, Type type, Reg a, Reg b, bool is_high) {
  const Type wide = integer_type(8, is_signed(type));
  const auto narrowed = [&](Reg value) { return at.compute(Op::Extract, wide, value, 0, at.constant(24)); };
  Reg product = at.compute(Op::Multiply, wide, narrowed(a), narrowed(b));
  if (is_high) product = at.compute(Op::ShiftRight, wide, product, at.constant(16));
  return {.op = Op::Convert, .type = type, .from = wide, .a = product};
}

// mul, mad, madc, mul24 and mad24.
void lower_multiply(Lowering& at) {
  enum Part { kLow, kHigh, kWide };
  const bool adds = at.name().starts_with("mad");
  const std::optional<int> part = at.take_any({"lo", "hi", "wide"});
  if (!part) return adds ? lower_plain<Op::MultiplyAdd, 3>(at) : lower_plain<Op::Multiply, 2>(at);

  const Type given = at.take_type();
  const Type type = part == kWide ? integer_type(2 * bytes_of(given), is_signed(given)) : given;
  const auto factor = [&](size_t index) {
    const Reg value = at.source(index, given);
    return part == kWide && is_signed(given) ? at.convert(type, given, value) : value;
  };
  Instruction product{
      .op = part == kHigh ? Op::MultiplyHigh : Op::Multiply, .type = type, .a = factor(1), .b = factor(2)};
  if (at.name().ends_with("24")) product = product_of_24_bits(at, type, product.a, product.b, part == kHigh);
  if (!adds) return at.assign(at.destination(0), product);

  const Reg addend = at.source(3, type);
  if (uses_carry(at)) return add_with_carry(at, type, at.compute(product), addend, carry_or(at, 0));
  if (product.op == Op::Multiply)
    return at.assign(at.destination(0),
                     {.op = Op::MultiplyAdd, .type = type, .a = product.a, .b = product.b, .c = addend});
  Instruction sum = take_operation(at, Op::Add, type);
  sum.a = at.compute(product);
  sum.b = addend;
  at.assign(at.destination(0), sum);
}

void lower_absolute_difference(Lowering& at) {
  const Type type = at.take_type();
  const Reg a = at.source(1, type);
  const Reg b = at.source(2, type);
  const Reg larger = at.compute(Op::Maximum, type, a, b);
  const Reg difference = at.compute(Op::Subtract, type, larger, at.compute(Op::Minimum, type, a, b));
  at.assign(at.destination(0), {.op = Op::Add, .type = type, .a = difference, .b = at.source(3, type)});
}

enum DotProduct { kSignedA = 1, kSignedB = 2, kHalvesOfA = 4, kHighBytesOfB = 8 };

uint64_t dot_product(uint64_t a, uint64_t b, uint64_t c, int64_t form) {
  const Type left = integer_type((form & kHalvesOfA) != 0 ? 2 : 1, (form & kSignedA) != 0);
  const Type right = integer_type(1, (form & kSignedB) != 0);
  if ((form & kHighBytesOfB) != 0) b >>= 16;
  for (int i = 0; i < 4 / bytes_of(left); ++i)
    c += to_integer(left, a >> i * bits_of(left)) * to_integer(right, b >> 8 * i);
  return static_cast<uint32_t>(c);
}

void lower_dot_product(Lowering& at) {
  int form = is_signed(at.take_type()) ? kSignedA : 0;
  if (is_signed(at.take_type())) form |= kSignedB;
  if (at.name() == "dp2a") form |= kHalvesOfA | at.take_one({"lo", "hi"}) * kHighBytesOfB;
  const Type type = Type::U32;
  at.assign(at.destination(0),
            at.function(dot_product, type, at.source(1, type), at.source(2, type), at.source(3, type), form));
}

}  // namespace

Lowerers arithmetic_lowerers() {
  return {{"add", lower_add},
          {"addc", lower_add},
          {"sub", lower_subtract},
          {"subc", lower_subtract},
          {"mul", lower_multiply},
          {"mad", lower_multiply},
          {"madc", lower_multiply},
          {"mul24", lower_multiply},
          {"mad24", lower_multiply},
          {"fma", lower_plain<Op::MultiplyAdd, 3>},
          {"div", lower_plain<Op::Divide, 2>},
          {"rem", lower_plain<Op::Remainder, 2>},
          {"abs", lower_plain<Op::Absolute, 1>},
          {"neg", lower_plain<Op::Negate, 1>},
          {"min", lower_plain<Op::Minimum, 2>},
          {"max", lower_plain<Op::Maximum, 2>},
          {"and", lower_plain<Op::And, 2>},
          {"or", lower_plain<Op::Or, 2>},
          {"xor", lower_plain<Op::Xor, 2>},
          {"not", lower_plain<Op::Not, 1>},
          {"brev", lower_plain<Op::ReverseBits, 1>},
          {"popc", lower_plain<Op::CountOnes, 1>},
          {"sad", lower_absolute_difference},
          {"dp4a", lower_dot_product},
          {"dp2a", lower_dot_product},
          {"copysign", lower_copysign},
          {"rcp", lower_math<Math::Reciprocal>},
          {"sqrt", lower_math<Math::Sqrt>},
          {"rsqrt", lower_math<Math::InverseSqrt>},
          {"sin", lower_math<Math::Sin>},
          {"cos", lower_math<Math::Cos>},
          {"lg2", lower_math<Math::Log2>},
          {"ex2", lower_math<Math::Exp2>},
          {"tanh", lower_math<Math::Tanh>}};
}

}  // namespace wg::emulator::ptx
