// The lowering of one PTX instruction: its modifiers and operands, and the emulator's instructions that it becomes.
#pragma once

#include <functional>

#include "engine/emulator/ptx/names.h"
#include "engine/emulator/workgroup.h"

namespace wg::emulator::ptx {

constexpr int kWarpSize = 32;

struct Address {
  Space space = Space::Generic;
  Reg base = 0;
  int64_t offset = 0;

  uint64_t in(const Subgroup& warp, int lane) const { return warp[base][lane] + offset; }
};

// A Custom, as a function.
struct Action {
  std::vector<Operand> operands;
  std::vector<Operand> results;
  Custom::Flow flow = Custom::Flow::WithinLanes;
  Space space = Space::Shared;  // Of the first operand, where the flow is Memory.
  bool writes_global_memory = false;
};

// What the instructions of a kernel share.
struct Kernel {
  Builder& builder;
  Names& names;
  const Launch& launch;
  Dim3 cluster;
  Reg lane = 0;
  Reg carry = 0;  // The flag of add.cc and its kin.
};

// Every modifier and operand must be taken, so that none is passed over unknown: finish() throws Lacking otherwise.
class Lowering {
 public:
  Lowering(const Kernel& kernel, const PtxInstruction& instruction);
  void finish() const;

  const Kernel& kernel() const { return kernel_; }
  std::string_view name() const { return instruction_.words[0]; }

  bool has(std::string_view word) const;
  bool take(std::string_view word);
  // The position in `words` of the first modifier that is among them.
  std::optional<int> take_any(std::initializer_list<std::string_view> words);
  int take_one(std::initializer_list<std::string_view> words);
  // Drops each modifier that starts with one of these.
  void ignore(std::initializer_list<std::string_view> starts);
  void ignore_the_rest();
  std::string_view take_starting(std::string_view start);
  bool has_format() const;
  Format take_format();
  Type take_type() { return take_format().whole(); }
  std::optional<Rounding> take_rounding();
  // Generic where none is named. Constants lie in global memory.
  Space take_space();
  int take_vector_length();

  size_t operand_count() const { return instruction_.operands.size(); }
  const PtxOperand& operand(size_t index);
  uint64_t literal(size_t index);
  Symbol symbol(const PtxOperand& operand);
  Reg source(const PtxOperand& operand, Type type);
  Reg source(size_t index, Type type) { return source(operand(index), type); }
  Reg destination(const PtxOperand& operand);
  Reg destination(size_t index) { return destination(operand(index)); }
  // "d|p" or "d". The second is 0 if there is none.
  std::pair<Reg, Reg> destination_pair(size_t index);
  // Of a list, a vector register or a scalar. The sink is a register that nothing reads.
  std::vector<Symbol> destinations(size_t index);
  std::vector<Reg> sources(const PtxOperand& operand, Type type);
  Address address(size_t index, Space space);

  Reg constant(uint64_t bits) const { return kernel_.builder.constant(bits); }
  // Adds it under this instruction's guard.
  Instruction& emit(Instruction instruction);
  void assign(Reg result, Instruction instruction);
  // These give a new register.
  Reg compute(const Instruction& instruction);
  Reg compute(Op op, Type type, Reg a, Reg b = 0, Reg c = 0) {
    return compute({.op = op, .type = type, .a = a, .b = b, .c = c});
  }
  Reg convert(Type to, Type from, Reg value);
  Reg element(Reg packed, Format format, int index);
  // A signed integer fills a wider register with its sign.
  void assign_extended(const Symbol& result, const Instruction& instruction);
  void pack(Reg result, Type element, const std::vector<Reg>& elements);
  Instruction function(LaneFunction called, Type type, Reg a, Reg b = 0, Reg c = 0, int64_t immediate = 0) const;

  void emit_action(Action action, std::function<void(Subgroup&, Mask)> run);
  void emit_waiting_action(Action action, std::function<Custom::Status(Subgroup&, Mask)> run);
  // Waits for the lanes of a mask. With kOrders, it also orders their accesses.
  void converge(Reg mask, uint16_t flags = 0) { emit({.op = Op::Converge, .flags = flags, .a = mask}); }
  void converge_warp(uint16_t flags = 0) { converge(constant(UINT32_MAX), flags); }
  // For what reaches other blocks of a cluster, which are emulated apart.
  void require_lone_block() const;

  [[noreturn]] void fail(const std::string& problem) const;

 private:
  std::optional<Symbol> find(const PtxOperand& operand);

  const Kernel& kernel_;
  const PtxInstruction& instruction_;
  std::vector<std::string_view> modifiers_;
  size_t operands_taken_ = 0;
  Reg guard_ = 0;
};

inline Instruction comparison(Type type, uint8_t relations, Reg a, Reg b) {
  return {.op = Op::Compare, .type = type, .mode = relations, .a = a, .b = b};
}

// By opcode.
using Lowerers = std::map<std::string_view, void (*)(Lowering&)>;
Lowerers arithmetic_lowerers();
Lowerers bit_lowerers();
Lowerers comparison_lowerers();
Lowerers conversion_lowerers();
Lowerers memory_lowerers();
Lowerers warp_lowerers();
Lowerers matrix_lowerers();
Lowerers warpgroup_lowerers();
Lowerers mbarrier_lowerers();
Lowerers copy_lowerers();

// "%tid.x" and the like. Nothing for another name.
std::optional<Reg> special_register(Lowering& at, std::string_view name);

}  // namespace wg::emulator::ptx
