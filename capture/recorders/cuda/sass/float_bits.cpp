#include "capture/recorders/cuda/sass/float_bits.h"

#include <algorithm>

namespace wg::cuda_recorder::sass {
namespace {

constexpr int kHalfWord = 16;
constexpr Types kNarrowFloats = F16 | BF16 | F8E4M3 | F8E5M2;

bool has_any(Types types, unsigned wanted) { return (types & wanted) != 0; }
bool is_whole_float(Types types) { return has_any(types, Intact | Rounded); }
bool is_plain_f32(Types types) { return has_any(types, F32) && !has_any(types, kNarrowFloats); }

Types as_field(Types types) { return has_any(types, AnyFloat) ? (types & ~(Intact | Rounded)) | Field : types; }

// That of an f32 is a bf16.
Types upper_half_of(Types types) {
  if (!is_whole_float(types) || has_any(types, F64)) return as_field(types);
  if (has_any(types, F16 | F8E4M3 | F8E5M2)) return types;
  return (types & ~(F32 | AnyForm)) | BF16 | Intact;
}

Types joined(const OperandTypes& operands) {
  const auto all = static_cast<Types>(operands[0] | operands[1] | operands[2]);
  const auto is_field = [](Types types) { return has_any(types, Field) && !is_whole_float(types); };
  const auto fields = std::ranges::count_if(operands, is_field);
  return fields > 1 ? as_field(all) | Encoded : all;
}

// Floats that pass through integer arithmetic are floats still.
Types computed(Types types) { return has_any(types, AnyFloat) ? types & ~(Int | Copied | Intact) : Int; }

Types masked(Types types, uint32_t mask) {
  constexpr uint32_t kExponent = 0x7f80;
  constexpr uint32_t kSigns = 0x80008000;
  constexpr uint32_t kFraction = 0x7fffff;
  const bool keeps_exponent =
      (mask >> kHalfWord & kExponent) == kExponent || (!is_plain_f32(types) && (mask & kExponent) == kExponent);
  if (!is_whole_float(types) || keeps_exponent || has_any(types, F64 | F8E4M3 | F8E5M2)) return types;
  if ((mask & ~kSigns) == 0) return types & ~AnyForm;
  // The sum with a large number holds an integer in its low bits.
  return is_plain_f32(types) && (mask & ~kFraction) == 0 ? Types{Int} : as_field(types);
}

// `top` is the number by which the selector names the operand's highest byte.
Types permuted(Types types, uint32_t selector, uint32_t top) {
  if (!is_whole_float(types) || !has_any(types, F32) || has_any(types, F16 | F8E4M3 | F8E5M2)) return types;
  const auto names = [&](int byte, uint32_t wanted) { return (selector >> 4 * byte & 7) == wanted; };
  if (names(1, top) && names(0, top - 1)) return upper_half_of(types);
  if (names(3, top))
    return is_plain_f32(types) && names(2, top - 1) && !names(1, top - 2) ? upper_half_of(types) : types;
  if (!is_plain_f32(types)) return types;
  return names(0, top) || names(1, top) || names(2, top) ? as_field(types) : Types{Int};
}

}  // namespace

Types types_of_sum(const OperandTypes& operands) {
  const Types all = joined(operands);
  const bool rounds =
      std::ranges::any_of(operands, [](Types types) { return has_any(types, F32) && is_whole_float(types); });
  return computed(all) | (rounds ? Rounded : 0);
}

Types types_of_scaled_sum(Types a, std::optional<int> shift, Types c) {
  // This is how a bf16 becomes an f32, and how two of them are packed.
  if (shift == kHalfWord) return joined({a, c});
  if (shift == 0) return types_of_sum({a, c});
  return computed(joined({shift && *shift < 0 ? as_field(a) : a, c})) & ~Rounded;
}

Types types_of_bitwise(const Instruction& instruction, OperandTypes operands) {
  constexpr uint32_t kAndOfAAndB = 0xc0;
  auto& [a, b, c] = operands;
  const bool has_constant = instruction.b().kind == Operand::Kind::Immediate;
  const auto constant = static_cast<uint32_t>(instruction.b().number);
  if (instruction.shifts_right())
    return has_constant && constant == kHalfWord ? upper_half_of(a | c) : as_field(a | c) | (b & ~AnyForm);
  if (has_constant && instruction.logic() == Logic::Table && instruction.table() == kAndOfAAndB)
    return masked(a, constant);
  if (has_constant && instruction.logic() == Logic::Permute)
    return joined({permuted(a, constant, 3), permuted(c, constant, 7)});
  // A key to sort by is a float whose bits depend on its sign.
  const bool has_field =
      std::ranges::any_of(operands, [](Types one) { return has_any(one, Field) && !is_whole_float(one); });
  return has_field ? as_field(joined(operands)) : joined(operands);
}

}  // namespace wg::cuda_recorder::sass
