// Says what a thread did in the user's own names: variables, arrays and their elements.
#pragma once

#include <unordered_map>

#include "capture/code/debugger/steps.h"

namespace wg::debugger {

struct NamedValue {
  enum class Role { Read, Set, Written, Operand, Result };

  Role role = Role::Result;
  std::string name;  // Empty for a register that has none.
  std::string value;
  bool is_finite = true;
  size_t index = 0;       // Of its instruction in the trace.
  emulator::Reg reg = 0;  // That holds it.
};

std::string_view name_of(NamedValue::Role role);
// "1.5", or "(1.5, 2)" for a register that holds several elements.
std::string format_register(const emulator::Operand& operand, uint64_t bits);
bool is_finite(const emulator::Operand& operand, uint64_t bits);
// Whether the variable can be seen from that instruction.
bool is_in_scope(const emulator::Program& program, const emulator::Variable& variable, emulator::Pc pc);

class Names {
 public:
  // The program must outlive this. PTX moves floats as mere bits, so there an array's type overrules an access's.
  Names(const emulator::Program& program, bool is_ptx);

  // What a step read from memory, the variables that it set, and what it wrote, in order. A step that did none of
  // these has its last result.
  std::vector<NamedValue> effects(const Trace& trace, const Step& step) const;
  // One instruction's operands, and then its results.
  std::vector<NamedValue> registers(const Trace& trace, size_t index) const;
  // "tile[5]", or the address where it lies in no object.
  std::string describe(const MemoryUse& use, emulator::Pc pc) const;

 private:
  struct Holder {
    const emulator::Variable* variable = nullptr;
    const emulator::Variable::Part* part = nullptr;
  };

  const Holder* holder_of(emulator::Reg reg, emulator::Pc pc) const;
  NamedValue name_register(NamedValue::Role role, emulator::Operand operand, uint64_t bits, const Trace& trace,
                           size_t index) const;
  std::string name_of_copy(const Trace& trace, emulator::Reg reg, size_t index) const;
  std::optional<NamedValue> name_access(const Trace& trace, size_t index) const;

  const emulator::Program& program_;
  bool is_ptx_;
  std::unordered_multimap<emulator::Reg, Holder> holders_;
};

}  // namespace wg::debugger
