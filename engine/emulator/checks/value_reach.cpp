#include "engine/emulator/checks/value_reach.h"

#include "engine/emulator/arithmetic.h"

namespace wg::emulator {

void ValueReach::find_readers() {
  if (!readers_.empty()) return;
  readers_.resize(program_.register_count);
  for (Pc pc = 0; pc < program_.instructions.size(); ++pc) {
    for (const Operand& operand : operands_of(program_, program_.instructions[pc])) readers_[operand.reg].push_back(pc);
    readers_[program_.instructions[pc].guard].push_back(pc);
  }
}

bool ValueReach::is_only_copied(Pc load) {
  find_readers();
  const auto [found, is_new] = only_copied_.try_emplace(load, program_.instructions[load].op == Op::Load);
  std::vector<Reg> left{program_.instructions[load].result};
  for (std::set<Reg> seen; is_new && found->second && !left.empty();) {
    const Reg reg = left.back();
    left.pop_back();
    for (const Pc pc : readers_[reg]) {
      const Instruction& at = program_.instructions[pc];
      const bool moves = at.op == Op::Move || at.op == Op::Select || at.op == Op::Insert || at.op == Op::Extract ||
                         at.op == Op::Convert || at.op == Op::Shuffle;
      found->second &= moves || at.op == Op::Store;
      if (moves && seen.insert(at.result).second) left.push_back(at.result);
    }
  }
  return found->second;
}

const std::optional<std::set<Pc>>& ValueReach::stores_of(Pc load) {
  find_readers();
  const auto [found, is_new] = known_.try_emplace(load);
  if (is_new && program_.instructions[load].op == Op::Load) found->second = follow(program_.instructions[load].result);
  return found->second;
}

std::optional<std::set<Pc>> ValueReach::follow(Reg first) const {
  std::set<Pc> stores;
  std::set<Reg> seen{first};
  for (std::vector<Reg> left{first}; !left.empty();) {
    const Reg reg = left.back();
    left.pop_back();
    for (const Pc pc : readers_[reg]) {
      const Instruction& at = program_.instructions[pc];
      if (at.op == Op::Store && at.a != reg && at.guard != reg) {
        stores.insert(pc);
      } else if (!is_arithmetic(at.op) && at.op != Op::Function) {
        return std::nullopt;
      } else if (seen.insert(at.result).second) {
        left.push_back(at.result);
      }
    }
  }
  return stores;
}

}  // namespace wg::emulator
