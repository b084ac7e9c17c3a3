// Applies one instruction to what is known of the registers, and notes the memory that it touches.
#pragma once

#include "capture/recorders/cuda/sass/conditions.h"
#include "capture/recorders/cuda/sass/memory_use.h"

namespace wg::cuda_recorder::sass {

class Machine {
 public:
  Machine(const MachineCode& code, const Arguments& arguments);

  // For any instruction but a jump.
  void execute(const Instruction& instruction, Registers& registers);
  // Whether shared or local memory may hold more than the loads so far were told, so that they have to be redone.
  bool take_memory_change();
  MemoryUse result() const;

 private:
  struct Slot {
    SlotUse use;
    Types stored_types = 0;
    bool has_wide_stores = false;
  };

  Value read(const Operand& operand, const Registers& registers) const;
  Value read_constant(const Operand& constant, int size = 4) const;
  Value read_indexed_constant(const Operand& constant) const;
  Value compute(const Instruction& instruction, int word, const Registers& registers) const;
  KnownOperands known_operands(const Instruction& instruction, const Registers& registers) const;
  Value add(const Instruction& instruction, int word, const Registers& registers) const;
  Value multiply_add(const Instruction& instruction, int word, const Registers& registers) const;
  Value load_constant(const Instruction& instruction, int word) const;
  Value load_local(const Instruction& instruction, int word, const Registers& registers) const;

  void touch_memory(const Instruction& instruction, Registers& registers);
  Value address_of(const Instruction& instruction, const Registers& registers) const;
  Value tensor_address_of(const Instruction& instruction, const Registers& registers);
  Types stored_types(const Instruction& instruction, const Registers& registers) const;
  void store_local(const Instruction& instruction, Registers& registers);
  void note_read(const Value& address);
  void note_write(const Value& address, Types types, const Instruction& instruction);
  void note_external_call();

  const MachineCode& code_;
  const Arguments& arguments_;
  Predicate guard_;  // of the instruction at hand
  std::vector<Slot> slots_;
  Value shared_;         // all that is stored to shared memory
  Value staged_;         // the addresses among that, of which a kernel may build tensor maps
  Value local_;          // all that is stored to local memory
  Value indexed_local_;  // the part of it that is stored at a computed place
  bool has_memory_changed_ = false;
  bool has_unknown_loads_ = false;
  bool has_untraced_results_ = false;
  bool writes_past_tables_ = false;  // It may write where no address in memory leads.
  bool prints_ = false;
  bool may_wait_ = false;
  mutable std::set<int64_t> read_words_;
  mutable int64_t indexed_from_ = INT64_MAX;
  std::string unseen_;
};

}  // namespace wg::cuda_recorder::sass
