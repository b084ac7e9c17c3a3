// What is known of the 32 bits in a register, over all paths that lead to an instruction.
// An address is followed by its upper half, which no offset or index can be mistaken for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "capture/recorders/cuda/sass/instruction.h"

namespace wg::cuda_recorder::sass {

struct Value {
  static constexpr int kLastSlotBit = 63;  // stands for all later slots too
  static constexpr int32_t kNoOffset = -1;
  static constexpr int32_t kAnyOffset = -2;

  uint64_t slots = 0;  // a bit for each that it may point into
  // For the lower half of an address in the constant bank, which is how a tensor map among the arguments is named.
  int32_t bank_offset = kNoOffset;
  Types types = 0;
  bool may_be_unknown = false;   // an address that was loaded from memory, or that of a variable of the module
  bool may_be_null = false;      // an argument that is 0 in this launch, behind a test that skips its use
  bool may_be_variable = false;  // of the module
  std::optional<uint32_t> bits;  // where they are the same on every path

  static uint64_t bit_of(size_t slot) { return uint64_t{1} << std::min<size_t>(slot, kLastSlotBit); }
  bool is_pointer() const { return slots != 0 && !may_be_unknown; }
  bool operator==(const Value&) const = default;
};

// A tensor map is used only on the paths that have set its address, though their predicates may not show that.
inline int32_t either_offset(int32_t a, int32_t b) {
  if (a == Value::kNoOffset || b == Value::kNoOffset) return a == Value::kNoOffset ? b : a;
  return a == b ? a : Value::kAnyOffset;
}

inline Value either(const Value& a, const Value& b) {
  return {a.slots | b.slots,
          either_offset(a.bank_offset, b.bank_offset),
          static_cast<Types>(a.types | b.types),
          a.may_be_unknown || b.may_be_unknown,
          a.may_be_null || b.may_be_null,
          a.may_be_variable || b.may_be_variable,
          a.bits == b.bits ? a.bits : std::nullopt};
}

// Returns whether `value` changed.
inline bool widen(Value& value, const Value& other) {
  const Value before = std::exchange(value, either(value, other));
  return before != value;
}

// What is added to a pointer is an offset, wherever it came from.
inline Value sum(const Value& a, const Value& b) {
  Value result = either(a, b);
  result.bits.reset();
  result.may_be_unknown &= !a.is_pointer() && !b.is_pointer();
  result.may_be_variable &= result.may_be_unknown;
  result.bank_offset =
      a.bank_offset == Value::kNoOffset && b.bank_offset == Value::kNoOffset ? Value::kNoOffset : Value::kAnyOffset;
  return result;
}

}  // namespace wg::cuda_recorder::sass
