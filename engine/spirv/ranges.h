// The values that an integer can take, as an interval with a step, and arithmetic on such sets.
#pragma once

#include <cstdint>

namespace wg::spirv {

struct Range {
  static constexpr int64_t kEndless = int64_t{1} << 61;

  int64_t low = -kEndless;
  int64_t high = kEndless;
  // Each value is `phase` plus a multiple of `step`. The step is 0 where there is only one value.
  int64_t step = 1;
  int64_t phase = 0;

  static Range exactly(int64_t value);
  static Range between(int64_t low, int64_t high) { return Range().within(low, high); }

  bool is_exact() const { return low == high; }
  bool is(int64_t value) const { return low == value && high == value; }
  bool is_empty() const { return low > high; }
  Range within(int64_t least, int64_t most) const;
};

// Conditions are 0 or 1, so Min is their "and", and Max their "or".
enum class Operation : uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  Remainder,
  BitAnd,
  BitOr,
  BitXor,
  ShiftLeft,
  ShiftRight,
  Min,
  Max,
  Less,
  Equal,
  Not,
  Convert,  // from its integer type
  Either,   // one operand or the other
  Index,    // the left one, as an index into an array whose length is the right one
};

// How an operation reads its operands.
struct IntegerType {
  uint8_t bits = 64;
  bool is_signed = true;
};

Range as_type(const Range& range, IntegerType type);
// Sums and products of unknown values are taken not to overflow, as those that make an index do not.
Range apply(Operation operation, IntegerType type, const Range& left, const Range& right);

}  // namespace wg::spirv
