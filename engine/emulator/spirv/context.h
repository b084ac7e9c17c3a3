// What the parts of the SPIR-V front end share while they lower one entry point.
#pragma once

#include "engine/emulator/program.h"
#include "engine/emulator/spirv/types.h"

namespace wg::emulator {

using Spirv = spirv::Instruction;
using Regs = std::vector<Reg>;

// Where a logical pointer leads. As much as can be is worked out while lowering.
struct Pointer {
  enum class Kind {
    Registers,    // A variable without arrays is kept in registers.
    Memory,       // At `base` + `offset`.
    Descriptors,  // An array of buffers that has not been indexed yet, or any image.
  };
  // An index that must be in range once the pointer is followed.
  struct Check {
    Reg index = 0;
    Reg length = 0;
    Reg start = 0;
    uint64_t stride = 0;
  };

  Kind kind = Kind::Memory;
  uint32_t type = 0;  // Of what it leads to.

  // Of the variable. The pointer leads to those from one of `firsts` on, and `choice` holds which.
  Regs registers;
  std::vector<uint64_t> firsts{0};
  Reg choice = 0;

  Space space = Space::Global;
  Reg base = 0;
  int64_t offset = 0;
  uint32_t object = kNone;
  Reg end = 0;  // Of its binding.
  MatrixLayout layout;
  uint16_t flags = 0;
  Reg guard = 0;
  std::vector<Check> checks;

  uint32_t variable = 0;  // Of descriptors, as is the index into their array.
  Reg element = 0;
};

// A composite is its scalars in order, so to take one apart or put one together costs no instruction.
struct SpirvValue {
  Regs regs;
  std::optional<Pointer> pointer;
};

struct SpirvContext : Builder {
  SpirvContext(std::span<const uint32_t> all_words, const Launch& its_launch)
      : words(all_words), module(words, its_launch.constants), launch(its_launch), types(module) {}

  std::span<const uint32_t> words;
  spirv::Module module;
  const Launch& launch;
  SpirvTypes types;
  std::unordered_map<uint32_t, SpirvValue> values;
  std::map<uint32_t, uint32_t> objects_of_bindings;
  bool is_in_function = false;
  bool buffer_indices_are_clamped = false;

  const SpirvType& type_of(uint32_t id) const { return types[module.definition(id).type]; }
  Type scalar_of(uint32_t id) const { return type_of(id).scalar; }
  // These throw for an id that has no value.
  const SpirvValue& value(uint32_t id) const;
  Regs regs(uint32_t id);
  Reg reg(uint32_t id) { return regs(id).at(0); }
  uint32_t literal(uint32_t id);
  // Throws unless there are as many as its type has scalars.
  void define(const Spirv& at, Regs regs);
  void define(const Spirv& at, Pointer pointer);
  Regs new_registers(uint32_t type);

  // Throws once the program is longer than any real kernel.
  void check_length() const;
  std::optional<uint64_t> known(Reg reg) const;
  // Like compute(), but arithmetic on constants gives a constant.
  Reg emit(Instruction instruction);
  Reg emit(Op op, Type type, Reg a, Reg b = 0, Reg c = 0) {
    return emit({.op = op, .type = type, .a = a, .b = b, .c = c});
  }
  Reg real(Type type, double number) { return constant(from_real(type, number)); }
  Reg convert(Type to, Type from, Reg a, Rounding rounding = Rounding::NearestEven);
  Reg compare(Type type, int relations, Reg a, Reg b);
  Reg math(Math function, Type type, Reg a, Reg b = 0);
  Reg select(Type type, Reg condition, Reg if_true, Reg if_false) {
    return emit(Op::Select, type, if_true, if_false, condition);
  }
  Reg builtin(Builtin which) { return compute({.op = Op::Builtin, .mode = mode_of(which)}); }
  Reg dot(Type type, const Regs& a, const Regs& b);
  // The same bits, as scalars of another width.
  Regs repack(const Regs& parts, Type from, Type to);
  void move(Type type, Reg to, Reg from, Reg guard = 0);
};

constexpr Type with_sign(Type type, bool has_sign) {
  return type == Type::Bool || is_float(type) ? type : integer_type(bytes_of(type), has_sign);
}

// Each of these lowers an instruction if it is of its kind, and says whether it was.
bool lower_arithmetic(SpirvContext& context, const Spirv& at);
bool lower_composite(SpirvContext& context, const Spirv& at);
bool lower_memory(SpirvContext& context, const Spirv& at);
bool lower_subgroup(SpirvContext& context, const Spirv& at);
bool lower_cooperative(SpirvContext& context, const Spirv& at);
bool lower_image(SpirvContext& context, const Spirv& at);
// An OpExtInst of GLSL.std.450.
bool lower_glsl(SpirvContext& context, const Spirv& at);

}  // namespace wg::emulator
