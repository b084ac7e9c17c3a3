#include "engine/emulator/slice.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/emulator/checks/sharing.h"
#include "engine/emulator/control_flow.h"

namespace wg::emulator {
namespace {

bool is_local(Space space) { return space == Space::Shared || space == Space::Private; }

class Slicer {
 public:
  explicit Slicer(const Program& program)
      : program_(program),
        code_(program.instructions),
        joins_(post_dominators(program)),
        is_kept_(code_.size()),
        is_needed_(program.register_count),
        writers_(program.register_count),
        branches_(code_.size()) {
    for (Pc pc = 0; pc < code_.size(); ++pc) {
      for (const Operand& result : results_of(program, code_[pc])) writers_[result.reg].push_back(pc);
      const std::array<Pc, 2> successors = successors_of(program, pc);
      if (successors[1] == kNone) continue;
      // A branch decides whether all that lies between it and its join is run.
      for (Pc next : successors) {
        for (; next < code_.size() && next != joins_[pc]; next = joins_[next]) branches_[next].push_back(pc);
      }
    }
  }

  template <typename IsWanted>
  Slice slice(const IsWanted& is_wanted, bool follows_global_stores) {
    follows_global_stores_ = follows_global_stores;
    for (Pc pc = 0; pc < code_.size(); ++pc) {
      if (is_wanted(code_[pc]) || joins_[pc] == kNone) keep(pc);
    }
    while (!pending_.empty() || !pending_results_.empty()) {
      const bool is_result = !pending_results_.empty();
      std::vector<Pc>& list = is_result ? pending_results_ : pending_;
      const Pc pc = list.back();
      list.pop_back();
      is_result ? keep_sources(code_[pc]) : keep_causes(pc);
    }
    return compact();
  }

 private:
  void keep(Pc pc) {
    if (!is_kept_[pc]) pending_.push_back(pc);
    is_kept_[pc] = true;
  }

  void need(Reg reg) {
    if (is_needed_[reg]) return;
    is_needed_[reg] = true;
    for (const Pc pc : writers_[reg]) {
      keep(pc);
      pending_results_.push_back(pc);
    }
  }

  // What it takes to run, and to reach the same memory.
  void keep_causes(Pc pc) {
    const Instruction& at = code_[pc];
    for (const Pc branch : branches_[pc]) keep(branch);
    need(at.guard);
    if (at.op == Op::Store || at.op == Op::Atomic) return need(at.a);
    need_operands(at);
    if (at.op == Op::Shuffle || at.op == Op::Ballot || at.op == Op::Reduce) keep_each(Op::Converge);
  }

  void need_operands(const Instruction& at) {
    for (const Operand& operand : operands_of(program_, at)) need(operand.reg);
  }

  // What it takes to give the same result too.
  void keep_sources(const Instruction& at) {
    if (at.op == Op::Custom && program_.customs[at.target]->flow == Custom::Flow::Memory) keep_all();
    if (at.op != Op::Load && at.op != Op::Atomic) return;
    need_operands(at);
    if (at.space != Space::Parameter && (at.space != Space::Global || follows_global_stores_)) keep_stores_for(at);
  }

  void keep_each(Op op) {
    if (!kept_ops_.insert(op).second) return;
    for (Pc pc = 0; pc < code_.size(); ++pc) {
      if (code_[pc].op == op) keep(pc);
    }
  }

  bool may_alias(const Instruction& first, const Instruction& second) const {
    if (first.space != second.space && first.space != Space::Generic && second.space != Space::Generic) return false;
    if (first.object == second.object || first.object == kNone || second.object == kNone) return true;
    const Object& one = program_.objects[first.object];
    const Object& other = program_.objects[second.object];
    return one.space == other.space && (one.holds(other.address, 1) || other.holds(one.address, 1));
  }

  void keep_stores_for(const Instruction& load) {
    if (!followed_.insert({load.space, load.object}).second) return;
    const bool is_global =
        load.space == Space::Global || (load.object != kNone && !is_local(program_.objects[load.object].space));
    if (is_global && !follows_global_stores_) return;
    for (Pc pc = 0; pc < code_.size(); ++pc) {
      const Instruction& at = code_[pc];
      const Custom* custom = at.op == Op::Custom ? program_.customs[at.target].get() : nullptr;
      if (custom != nullptr && custom->flow == Custom::Flow::Memory &&
          (!is_global || (custom->writes_global_memory && may_alias(at, load))))
        keep_all();
      if ((at.op != Op::Store && at.op != Op::Atomic) || !may_alias(at, load)) continue;
      if (load.space != Space::Private) keep_each(Op::Barrier);
      keep(pc);
      need_operands(at);
    }
  }

  // What a front end's own instructions leave in memory, and when, is not known here.
  void keep_all() {
    if (std::exchange(keeps_all_, true)) return;
    for (Pc pc = 0; pc < code_.size(); ++pc) keep(pc);
  }

  // A branch that is not kept becomes a jump to its join.
  Slice compact() const {
    Slice slice{program_};
    std::vector<Instruction>& kept = slice.program.instructions;
    kept.clear();
    std::vector<Pc> moved;
    for (Pc pc = 0; pc < code_.size(); ++pc) {
      moved.push_back(static_cast<Pc>(kept.size()));
      const Instruction& at = code_[pc];
      if (!is_kept_[pc] && at.op != Op::Jump && at.op != Op::Exit) continue;
      kept.push_back(is_kept_[pc] ? at : Instruction{.op = Op::Jump, .target = joins_[pc], .place = at.place});
      slice.original.push_back(pc);
    }
    moved.push_back(static_cast<Pc>(kept.size()));
    for (Instruction& at : kept) {
      if (at.op == Op::Jump) at.target = moved[std::min<size_t>(at.target, code_.size())];
    }
    return slice;
  }

  const Program& program_;
  const std::vector<Instruction>& code_;
  std::vector<Pc> joins_;
  std::vector<bool> is_kept_;
  std::vector<bool> is_needed_;  // By register, as are the writers.
  std::vector<std::vector<Pc>> writers_;
  std::vector<std::vector<Pc>> branches_;  // By Pc: those that decide whether it is run.
  std::vector<Pc> pending_;
  std::set<Op> kept_ops_;
  std::set<std::pair<Space, uint32_t>> followed_;
  std::vector<Pc> pending_results_;
  bool keeps_all_ = false;
  bool follows_global_stores_ = false;
};

}  // namespace

Slice slice_for_writes(const Program& program, uint64_t address) {
  const auto may_write = [&](const Instruction& at) {
    return may_write_global(program, at) &&
           (at.object == kNone || !at.has(kRobust) || program.objects[at.object].holds(address, 1));
  };
  return Slicer(program).slice(may_write, false);
}

Slice slice_for_addresses(const Program& program, Addresses addresses) {
  const std::vector<bool> is_read_only = find_read_only(program);
  const auto is_wanted = [&](const Instruction& at) {
    if (may_write_global(program, at)) return true;
    const bool is_copy = at.op == Op::Custom && program.customs[at.target]->flow == Custom::Flow::Memory;
    const bool is_access = at.op == Op::Load || at.op == Op::Store || at.op == Op::Atomic;
    if (addresses == Addresses::All)
      return is_copy || at.op == Op::CheckIndex || (is_access && at.space != Space::Parameter);
    const bool may_be_global = at.space == Space::Global || at.space == Space::Generic;
    return (is_access || is_copy) && may_be_global && (at.object == kNone || !is_read_only[at.object]);
  };
  return Slicer(program).slice(is_wanted, true);
}

}  // namespace wg::emulator
