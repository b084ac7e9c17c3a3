#include "engine/emulator/control_flow.h"

#include <algorithm>

namespace wg::emulator {
namespace {

// Depth first and backwards from the exit, each Pc after all that it leads back to.
std::vector<Pc> post_order_from_exit(const Program& program) {
  const auto exit = static_cast<Pc>(program.instructions.size());
  std::vector<std::vector<Pc>> predecessors(exit + 1);
  for (Pc pc = 0; pc < exit; ++pc) {
    for (const Pc next : successors_of(program, pc)) {
      if (next != kNone) predecessors[next].push_back(pc);
    }
  }
  std::vector<Pc> order;
  std::vector<bool> is_seen(exit + 1);
  for (std::vector<Pc> stack{exit}; !stack.empty();) {
    std::vector<Pc>& left = predecessors[stack.back()];
    if (left.empty()) {
      order.push_back(stack.back());
      stack.pop_back();
      continue;
    }
    const Pc pc = left.back();
    left.pop_back();
    if (!is_seen[pc]) stack.push_back(pc);
    is_seen[pc] = true;
  }
  return order;
}

}  // namespace

std::array<Pc, 2> successors_of(const Program& program, Pc pc) {
  const Instruction& at = program.instructions[pc];
  if (at.op != Op::Jump && at.op != Op::Exit) return {pc + 1, kNone};
  const auto exit = static_cast<Pc>(program.instructions.size());
  return {at.op == Op::Jump ? std::min(at.target, exit) : exit, at.guard != 0 ? pc + 1 : kNone};
}

std::vector<bool> reachable_from(const Program& program, Pc pc) {
  std::vector<bool> is_reached(program.instructions.size());
  for (std::vector<Pc> stack{pc}; !stack.empty();) {
    const std::array<Pc, 2> successors = successors_of(program, stack.back());
    stack.pop_back();
    for (const Pc next : successors) {
      if (next >= is_reached.size() || is_reached[next]) continue;
      is_reached[next] = true;
      stack.push_back(next);
    }
  }
  return is_reached;
}

// The iterative method of Cooper, Harvey and Kennedy, on the reversed graph.
std::vector<Pc> post_dominators(const Program& program) {
  const auto exit = static_cast<Pc>(program.instructions.size());
  const std::vector<Pc> order = post_order_from_exit(program);
  std::vector<size_t> ranks(exit + 1);
  for (size_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
  std::vector<Pc> dominators(exit + 1, kNone);
  dominators[exit] = exit;
  const auto meet = [&](Pc first, Pc second) {
    while (first != second) {
      Pc& lower = ranks[first] < ranks[second] ? first : second;
      lower = dominators[lower];
    }
    return first;
  };
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (auto pc = order.rbegin() + 1; pc != order.rend(); ++pc) {
      Pc found = kNone;
      for (const Pc next : successors_of(program, *pc)) {
        if (next != kNone && dominators[next] != kNone) found = found == kNone ? next : meet(found, next);
      }
      has_changed |= found != dominators[*pc];
      dominators[*pc] = found;
    }
  }
  return dominators;
}

}  // namespace wg::emulator
