#include "engine/emulator/checks/sharing.h"

namespace wg::emulator {

bool may_write_global(const Program& program, const Instruction& at) {
  if (at.op == Op::Custom) return program.customs[at.target]->writes_global_memory;
  return (at.op == Op::Store || at.op == Op::Atomic) && (at.space == Space::Global || at.space == Space::Generic);
}

std::vector<bool> find_read_only(const Program& program) {
  std::vector<bool> is_written(program.objects.size());
  for (const Instruction& at : program.instructions) {
    if (!may_write_global(program, at)) continue;
    if (at.object == kNone) return std::vector<bool>(program.objects.size(), false);
    is_written[at.object] = program.objects[at.object].space == Space::Global;
  }
  std::vector<bool> is_read_only;
  for (const Object& object : program.objects) {
    bool is_safe = object.space == Space::Global;
    for (size_t index = 0; is_safe && index < is_written.size(); ++index) {
      const Object& other = program.objects[index];
      is_safe = !is_written[index] || !(object.holds(other.address, 1) || other.holds(object.address, 1));
    }
    is_read_only.push_back(is_safe);
  }
  return is_read_only;
}

}  // namespace wg::emulator
