// Decodes as much of NVIDIA's machine code as it takes to follow addresses through it, for sm_70 to sm_121.
// The encoding is not documented. These are the fields as nvdisasm shows them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace wg::cuda_recorder::sass {

// What an instruction does, as far as addresses and element types are concerned.
enum class Effect : uint8_t {
  Unknown,
  None,         // writes no register and no memory: comparisons, barriers
  Move,         // of operand b
  Select,       // a or b
  Shuffle,      // a, from another thread or into a uniform register
  Add,          // a + b + c
  AddTwo,       // a + b
  MultiplyAdd,  // a * b + c
  ShiftAdd,     // (c:a << n) + b
  Bitwise,      // of a, b and c
  Integer,      // an integer that is no address
  Clear,        // zeros, or a clock
  Float,        // see Instruction::float_result
  Matrix,
  LoadConstant,
  LoadGlobal,
  LoadShared,
  LoadLocal,
  StoreGlobal,
  StoreShared,
  StoreLocal,
  Atomic,     // in global memory, with a result
  Reduction,  // likewise, without one
  CopyToShared,
  BulkCopy,
  TensorLoad,
  TensorStore,
  TensorReduction,
  OtherStore,  // to an address that is not followed, such as a surface's
  Branch,
  IndirectBranch,
  Call,
  ExternalCall,
  Return,
  Exit,
  OtherJump,
};

// What made a value. These are bits, since several paths may lead to it.
enum Type : uint16_t {
  F16 = 1,
  BF16 = 2,
  F32 = 4,
  F64 = 8,
  F8E4M3 = 16,
  F8E5M2 = 32,
  OtherFloat = 64,
  AnyFloat = 127,
  Int = 128,
  Copied = 256,  // from memory or from an argument

  // What integer instructions have made of a float.
  Intact = 512,    // nothing but moves of it
  Rounded = 1024,  // an f32 to which an integer was added, as on the way to a bf16
  Field = 2048,    // some of its bits, such as the exponent
  Encoded = 4096,  // several fields side by side
  AnyForm = Intact | Rounded | Field | Encoded,
};
using Types = uint16_t;

struct Operand {
  enum class Kind : uint8_t { Zero, Register, Immediate, Constant };
  Kind kind = Kind::Zero;
  int64_t number = 0;  // of the register, the value, or the offset in its bank
  int bank = 0;

  // The one `words` further on, as in a pair of registers.
  Operand next(int words = 1) const;
};

struct Predicate {
  static constexpr int kTrue = 7;
  static constexpr int kFirstUniform = 8;
  static constexpr int kCount = 16;
  static constexpr int kUnknown = kCount;
  int number = kTrue;
  bool is_negated = false;
  bool operator==(const Predicate&) const = default;
};

// The instructions whose exact results are worked out.
enum class Logic : uint8_t { Other, Copy, Choose, Table, Permute, Compare, PredicateTable };

struct Comparison {
  bool if_less = false;
  bool if_equal = false;
  bool if_greater = false;
  bool is_signed = false;
  std::optional<Predicate> lower_half;  // of 64 bits, which decides where the upper halves are equal
  uint32_t combination = 0;             // with the instruction's condition: and, or, xor
};

// The uniform registers are numbered after the others.
constexpr int kFirstUniformRegister = 256;
constexpr int kRegisterCount = kFirstUniformRegister + 96;

class Instruction {
 public:
  static constexpr size_t kBytes = 16;
  static bool can_decode(int architecture) { return architecture >= 70 && architecture < 130; }

  Instruction(std::string_view bytes, int architecture);

  Effect effect() const { return effect_; }
  Predicate guard() const;

  Operand result() const;
  // How many registers it writes, or stores.
  int words() const;
  Operand a() const;
  Operand b() const;
  Operand c() const;
  Type float_result() const;
  bool shifts_right() const;
  bool adds_and_clamps() const;
  // By how much a ShiftAdd shifts to the left. It is negative where that takes the upper word, and so shifts right.
  int shift_before_add() const { return static_cast<int>(bits(75, 5)) - (bits(80, 1) != 0 ? 32 : 0); }

  Logic logic() const;
  // What a choice or a branch depends on, and what a comparison is combined with.
  Predicate condition() const;
  Comparison comparison() const;
  uint32_t table() const;
  std::array<Predicate, 3> predicate_operands() const;
  // It may name more than are written.
  std::vector<int> written_predicates() const;

  // Of a load of a constant, which `a` may index.
  Operand constant() const;
  bool is_indexed() const;

  // Of an access to memory. A global address is the sum of `a` and this uniform pair.
  Operand uniform_address() const;
  bool has_wide_address() const;
  // Whether the address may be one of shared or local memory too.
  bool is_generic() const;
  // Whether it is a volatile or an atomic load, which sees what others write meanwhile.
  bool is_strong() const;
  int64_t address_offset() const { return signed_bits(40, 24); }
  Operand stored() const;
  int access_bytes() const;
  bool extends_sign() const { return bits(73, 3) == 1 || bits(73, 3) == 3; }
  Type atomic_type() const;
  // The uniform pairs that hold a bulk copy's two addresses, or a tensor map's.
  Operand bulk_source() const { return uniform_at(24); }
  Operand bulk_destination() const { return uniform_at(32); }
  bool copies_to_global() const { return bits(74, 1) != 0; }

  // Of a branch or a call, from the next instruction.
  int64_t branch_distance() const;

 private:
  uint32_t bits(int first, int count) const;
  int64_t signed_bits(int first, int count) const;
  uint32_t opcode() const { return bits(0, 9); }
  uint32_t form() const { return bits(9, 3); }
  bool is_uniform() const;
  Operand plain_at(int first) const;
  Operand uniform_at(int first) const;
  Operand register_at(int first) const { return is_uniform() ? uniform_at(first) : plain_at(first); }
  Operand middle_field() const;
  Predicate predicate_at(int first, bool is_of_uniform_unit) const;

  uint64_t low_ = 0;
  uint64_t high_ = 0;
  int architecture_;
  Effect effect_;
};

}  // namespace wg::cuda_recorder::sass
