// Casts of numbers and of bits, to the types that the engine has and to those that it holds in wider ones.
#include <cmath>

#include "engine/onnx/expr.h"
#include "engine/onnx/held_types.h"

namespace wg {
namespace {

Expr with_bits_as(Expr x, DType dtype) {
  return x.with(x.node->add(Elementwise{ScalarOp::Bitcast}, {x}, dtype, x.shape()));
}

// Of an f32, without the sign.
Expr magnitude_bits(Expr x) { return with_bits_as(x, DType::U32) & (0x1p31 - 1); }

// To a float of 8 bits with no infinity and no -0. Scaling by a power of two is exact, so Round does the rounding.
Expr rounded_to_fnuz(Expr x, const HeldType& type, bool saturates) {
  const Expr near = clamped(x, -2 * type.largest, 2 * type.largest);
  const Expr binade = with_bits_as(magnitude_bits(near) & (0x1p31 - 0x1p23), DType::F32);
  const Expr step = greater(binade, std::ldexp(1, 1 - type.bias)) * std::ldexp(1, -type.mantissa_bits);
  const Expr nearest = (near / step)(ScalarOp::Round)*step;
  const Expr unsigned_zero = zero_unless(equal(nearest, 0.0)(ScalarOp::Not), nearest);
  if (saturates) return clamped(unsigned_zero, -type.largest, type.largest);
  return where(type.largest < nearest(ScalarOp::Abs), x.number(NAN), unsigned_zero);
}

// To a power of two. This works on the bits, since the lowest one is denormal in f32.
Expr rounded_to_power_of_two(Expr x, bool saturates) {
  constexpr double kExponentStep = 0x1p23;
  constexpr double kLowest = 0x1p22;
  constexpr double kHighest = 254 * kExponentStep;
  const std::string mode = x.node->choice("round_mode", {"up", "down", "nearest"});
  const double share = mode == "down" ? 0 : (mode == "up" ? 1 - 1 / kExponentStep : 0.5);
  const Expr bits = magnitude_bits(x);
  const Expr denormal = (bits + std::floor(share * kLowest)) / kLowest * kLowest;
  const Expr power =
      where(bits < kExponentStep, denormal, (bits + share * kExponentStep) / kExponentStep * kExponentStep);
  const Expr result = with_bits_as(clamped(power, kLowest, kHighest), DType::F32);
  if (saturates) return where(x(ScalarOp::IsNan), x, result);
  return where((kLowest <= bits) & (power <= kHighest), result, x.number(NAN));
}

// ONNX leaves a float that does not fit undefined, and its reference gives 0. An integer wraps.
Expr fitted_to_bits(Expr x, int bits, bool is_signed) {
  const double count = 1 << bits;
  const double lowest = is_signed ? -count / 2 : 0;
  if (is_float(x.node->dtype(x))) return zero_unless((lowest - 1 < x) & (x < lowest + count), x).cast(DType::I32);
  return (x.cast(DType::I32) - lowest) % count + lowest;
}

// A stored infinity stays one in f8e5m2, and a finite number saturates.
Expr fitted_to_fp8(Expr x, DType dtype, bool saturates) {
  const double largest = largest_of(dtype);
  if (saturates) return dtype == DType::F8E5M2 ? clamped(x, -largest, largest) : x;
  // Halfway to the next number, a tie goes to the even one: down from 448, and up from 57,344.
  if (dtype == DType::F8E4M3) return where(464.0 < x(ScalarOp::Abs), x.number(NAN), x);
  return where(61440.0 <= x(ScalarOp::Abs), where(x < 0.0, x.number(-HUGE_VAL), x.number(HUGE_VAL)), x);
}

ValueId cast_to(Lowering& node, int64_t code) {
  const DType dtype = dtype_from_onnx(code);
  const HeldType* held = find_held_type(code);
  const bool saturates = node.flag("saturate", true);
  Expr x(node, node[0]);
  if (code == node.type_code(x) && (dtype != DType::F8E5M2 || !saturates)) return x;
  if (held != nullptr && is_float(dtype)) {
    x = x.cast(DType::F32);
    x = held->mantissa_bits == 0 ? rounded_to_power_of_two(x, saturates) : rounded_to_fnuz(x, *held, saturates);
  } else if (held != nullptr || (bits_of(dtype) == 4 && !is_float(dtype) && is_float(node.dtype(x)))) {
    if (is_float(node.dtype(x))) x.id = node.widened(x);
    x = fitted_to_bits(x, held != nullptr ? held->bits : 4, is_signed_integer(dtype));
  } else if (is_float(dtype) && bits_of(dtype) == 8) {
    x = fitted_to_fp8(x.with(node.as_real(x)), dtype, saturates);
  }
  // Also between a type and the one that holds it, so that the two values are told apart.
  return node.of_type(node.add(Elementwise{ScalarOp::Cast}, {x}, dtype, x.shape()), code);
}

// Devices do not keep a NaN's bits, so the bits are taken from where they were last stored or were integers, and moved
// as the floats were. Nothing where arithmetic made the floats, or where they hold no NaN.
std::optional<ValueId> original_bits(Lowering& node, ValueId id, DType dtype,
                                     std::map<ValueId, std::optional<ValueId>>& done, int depth) {
  constexpr int kMostMoves = 1000;
  if (const auto found = done.find(id); found != done.end()) return found->second;
  if (depth == kMostMoves) throw bad_input("its operand is moved about more than {} times", kMostMoves);
  const Value value = node.value_at(id);
  if (value.inputs.empty()) return done[id] = node.reread(id, dtype);
  if (value.is(ScalarOp::Bitcast)) {
    const Expr source(node, value.inputs[0]);
    return done[id] = is_float(node.dtype(source)) ? original_bits(node, source, dtype, done, depth + 1)
                                                   : with_bits_as(source, dtype).id;
  }
  const bool replaces = value.is<Scatter>() && value.as<Scatter>()->combine == Scatter::Combine::Replace;
  if (!value.is<View>() && !value.is<Concat>() && !value.is<Gather>() && !value.is(ScalarOp::Where) && !replaces)
    return std::nullopt;
  std::vector<ValueId> operands = value.inputs;
  bool has_some = false;
  for (ValueId& operand : operands) {
    if (!is_float(node.dtype(operand))) continue;
    const std::optional<ValueId> bits = original_bits(node, operand, dtype, done, depth + 1);
    has_some |= bits.has_value();
    operand = bits ? *bits : with_bits_as({node, operand}, dtype).id;
  }
  return done[id] = has_some ? std::optional(node.add(value.primitive, operands, dtype, value.shape)) : std::nullopt;
}

ValueId lower_bit_cast(Lowering& node) {
  const auto code = node.attribute<int64_t>("to");
  for (const int64_t end : {node.type_code(node[0]), code}) {
    if (const HeldType* held = find_held_type(end)) throw bad_input("the bits of {} are not kept", held->name);
  }
  const DType dtype = dtype_from_onnx(code);
  const Expr x(node, node[0]);
  const bool is_as_wide = bits_of(dtype) == bits_of(node.dtype(x));
  // A bool must stay 0 or 1.
  if (dtype == DType::Bool && is_as_wide) return x.cast(dtype);
  std::map<ValueId, std::optional<ValueId>> done;
  if (is_as_wide && is_float(node.dtype(x)) && !is_float(dtype)) {
    if (const std::optional<ValueId> bits = original_bits(node, x, dtype, done, 0)) return *bits;
  }
  return with_bits_as(x, dtype);
}

}  // namespace

std::vector<Operator> cast_operators() {
  return {
      {"BitCast", 26, lower_bit_cast, "Not of the types that are held in wider ones"},
      {"Cast", 6, [](Lowering& node) { return cast_to(node, node.attribute<int64_t>("to")); }, "No strings"},
      {"CastLike", 15, [](Lowering& node) { return cast_to(node, node.type_code(node[1])); }},
  };
}

}  // namespace wg
