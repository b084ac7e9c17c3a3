// The instructions that both front ends lower to. Each is scalar, and is run for all active lanes of a subgroup.
#pragma once

#include "engine/emulator/numbers.h"

namespace wg::emulator {

using Reg = uint32_t;   // Registers may be written many times. Register 0 is the constant 0, and stands for none.
using Pc = uint32_t;    // An index into a program's instructions.
using Mask = uint64_t;  // A bit for each lane.

constexpr int kMostLanes = 64;
constexpr uint32_t kNone = UINT32_MAX;

// Operands a, b and c and the result have the instruction's `type`, unless a comment says otherwise.
enum class Op : uint8_t {
  Nop,
  Move,       // Copies all 64 bits.
  Undefined,  // Gives 0, which counts as uninitialised.
  Select,     // a if the Bool c, else b. Copies all 64 bits.
  Builtin,    // The U32 that `mode` names.

  // Integers wrap, unless kSaturate. Floats heed `rounding`, kFlush and kSaturate (to [0, 1]).
  Add,
  Subtract,
  Multiply,
  MultiplyAdd,  // a * b + c, rounded once.
  Divide,       // An integer over 0 gives all ones.
  Remainder,    // With the sign of a. An integer's by 0 gives all ones.
  Modulo,       // With the sign of b.
  Negate,
  Absolute,
  Minimum,  // These two take the other operand for a NaN, unless kKeepNan.
  Maximum,
  Compare,  // Gives a Bool. `mode` is the Relation bits for which it is true.
  // From the type `from`. Floats become integers by `rounding`, saturating, and NaN gives 0. kSaturate clamps an
  // integer to its new range and a float to [0, 1]; kFinite keeps a float finite.
  Convert,
  Math,  // The float function that `mode` names, of a and perhaps b.

  // Of integers and Bools.
  MultiplyHigh,
  And,
  Or,
  Xor,
  Not,
  ShiftLeft,   // b is a U32. At or past the width, all bits are shifted out.
  ShiftRight,  // Arithmetic if the type is signed.
  Extract,     // The c bits of a from bit b on (U32s), extended by sign if the type is signed.
  Insert,      // a, with `mode` bits from bit `immediate` on replaced by the low bits of b. It packs vectors.
  CountOnes,
  HighestOne,  // Its position as a U32, or all ones for 0. Of a signed type, the highest bit unlike the sign.
  LowestOne,
  ReverseBits,
  Function,  // The front end's own function of a, b, c and `immediate`: Program::functions[target].

  // The address is the 64 bits of a, plus `immediate`, in `space`. Loads extend by zeros.
  Load,
  Store,   // Of b.
  Atomic,  // Gives the old value. `mode` is a Combine, b its operand, and c what CompareExchange expects.
  Fence,   // Makes the subgroup's atomics and volatile accesses order its other accesses.
  // Does nothing, but is out of bounds if the U64 a is at least the U64 b. It stands for an index that the compiler
  // clamps, or one into an array inside `object`. The array starts at the address c, and `immediate` is its stride.
  CheckIndex,

  // Among the active lanes.
  Shuffle,  // The 64 bits of a in lane b (modulo the subgroup's size).
  Ballot,   // The Mask of lanes whose Bool a is true.
  Reduce,   // `mode` is a Combine, over clusters of `immediate` lanes (0 for all). kInclusive and kExclusive scan.

  // To `target`. Where lanes part, those at the lowest Pc run first, and lanes that come to one Pc go on together. So
  // a block where paths meet should stand after them.
  Jump,
  Exit,
  Trap,  // Ends the workgroup, as a failed assertion does.
  // Waits until each lane of the Mask a that has not exited is at a Converge. With kOrders it is a subgroup barrier.
  // Put one before each instruction that needs lanes together, unless the order of the blocks ensures it.
  Converge,
  // Waits at the barrier numbered a, for b threads (0 for all that have not exited), and orders their accesses.
  // kArriveOnly does not wait. kAligned says that all threads must come to this very instruction.
  Barrier,
  Custom,  // Program::customs[target].
};

enum class Builtin : uint8_t { LocalX, LocalY, LocalZ, WorkgroupX, WorkgroupY, WorkgroupZ, LocalIndex, Lane, Subgroup };

// "Less or equal" is kLess | kEqual. Floats are unordered if either is a NaN.
enum Relation : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

// clang-format off
enum class Math : uint8_t {
  Sqrt, InverseSqrt, Reciprocal, Exp, Exp2, Log, Log2, Pow, Ldexp,  // Ldexp's b is an I32.
  Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
  Floor, Ceil, Trunc, RoundEven, Round, Sign, CopySign,  // CopySign gives a with the sign of b.
};

// Increment and Decrement wrap at b, as CUDA's do.
enum class Combine : uint8_t {
  Add, Multiply, Minimum, Maximum, And, Or, Xor, Exchange, CompareExchange, Increment, Decrement,
};
// clang-format on

// Addresses in Shared, Private and Parameter count from 0. A Generic one is Global, unless it lies in a window.
enum class Space : uint8_t { Global, Shared, Private, Parameter, Generic };

constexpr uint64_t kWindowBytes = uint64_t{1} << 32;
// The generic address at which Shared, Private or Parameter starts.
constexpr uint64_t window_of(Space space) { return (0xffff0000 + static_cast<uint64_t>(space)) * kWindowBytes; }

// Addresses in a window's space wrap at its size.
constexpr uint64_t address_bits(Space space) {
  return space == Space::Global || space == Space::Generic ? ~uint64_t{0} : kWindowBytes - 1;
}

// The space that a generic address lies in.
constexpr Space space_of(uint64_t address) {
  const bool is_in_window = address >= window_of(Space::Shared) && address < window_of(Space::Generic);
  return is_in_window ? static_cast<Space>(address / kWindowBytes % 4) : Space::Global;
}

enum Flag : uint16_t {
  kGuardIsNegated = 1 << 0,
  kSaturate = 1 << 1,
  kFinite = 1 << 2,
  kFlush = 1 << 3,  // Subnormal operands and results become 0.
  kKeepNan = 1 << 4,
  kInclusive = 1 << 5,
  kExclusive = 1 << 6,
  kArriveOnly = 1 << 7,
  kAligned = 1 << 8,
  kOrders = 1 << 9,     // Of an access: it releases or acquires, with no Fence.
  kCoherent = 1 << 10,  // An atomic load or store, which races with no other such access.
  kVolatile = 1 << 11,  // It may poll, so other threads are given turns.
  kRobust = 1 << 12,    // Outside its object, a load gives 0 and a store is dropped.
  kHidden = 1 << 13,    // The front end's own bookkeeping, which a debugger does not show.
};

struct Instruction {
  Op op = Op::Nop;
  Type type = Type::U32;
  Type from = Type::U32;
  uint8_t mode = 0;
  Rounding rounding = Rounding::NearestEven;
  Space space = Space::Global;
  uint16_t flags = 0;
  Reg result = 0;  // It may be 0 only where the Op gives nothing.
  Reg a = 0;
  Reg b = 0;
  Reg c = 0;
  Reg guard = 0;  // A Bool. Lanes where it is false skip the instruction. Any Op can have one.
  uint32_t target = 0;
  uint32_t object = kNone;  // What an access must stay inside: one of Program::objects.
  uint32_t place = 0;       // One of Program::places.
  int64_t immediate = 0;

  bool has(Flag flag) const { return (flags & flag) != 0; }
};

// For Instruction::mode.
template <typename Enum>
constexpr uint8_t mode_of(Enum value) {
  return static_cast<uint8_t>(value);
}

}  // namespace wg::emulator
