#include "engine/emulator/slice.h"

#include <algorithm>
#include <set>
#include <utility>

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

  Slice slice(uint64_t address) {
    for (Pc pc = 0; pc < code_.size(); ++pc) {
      if (may_write(code_[pc], address) || joins_[pc] == kNone) keep(pc);
    }
    while (!pending_.empty()) {
      const Pc pc = pending_.back();
      pending_.pop_back();
      keep_causes(pc);
    }
    return compact();
  }

 private:
  bool may_write(const Instruction& at, uint64_t address) const {
    if (at.op == Op::Custom) return program_.customs[at.target]->writes_global_memory;
    if ((at.op != Op::Store && at.op != Op::Atomic) || is_local(at.space)) return false;
    return at.object == kNone || !at.has(kRobust) || program_.objects[at.object].holds(address, 1);
  }

  void keep(Pc pc) {
    if (!is_kept_[pc]) pending_.push_back(pc);
    is_kept_[pc] = true;
  }

  void need(Reg reg) {
    if (is_needed_[reg]) return;
    is_needed_[reg] = true;
    for (const Pc pc : writers_[reg]) keep(pc);
  }

  void keep_causes(Pc pc) {
    const Instruction& at = code_[pc];
    for (const Pc branch : branches_[pc]) keep(branch);
    need(at.guard);
    if (at.op == Op::Store && !is_local(at.space)) return need(at.a);
    if (at.op == Op::Atomic && !is_local(at.space) && at.mode != mode_of(Combine::CompareExchange) &&
        !is_read(at.result))
      return need(at.a);
    for (const Operand& operand : operands_of(program_, at)) need(operand.reg);
    const Custom* custom = at.op == Op::Custom ? program_.customs[at.target].get() : nullptr;
    if (custom != nullptr && custom->flow == Custom::Flow::Memory && !custom->results.empty()) keep_all();
    if (at.op == Op::Shuffle || at.op == Op::Ballot || at.op == Op::Reduce) keep_each(Op::Converge);
    if ((at.op == Op::Load || at.op == Op::Atomic) && at.space != Space::Global && at.space != Space::Parameter)
      keep_stores_for(at);
  }

  bool is_read(Reg reg) const {
    for (const Instruction& at : code_) {
      if (reg != 0 && (at.a == reg || at.b == reg || at.c == reg)) return true;
    }
    return false;
  }

  void keep_each(Op op) {
    if (!kept_ops_.insert(op).second) return;
    for (Pc pc = 0; pc < code_.size(); ++pc) {
      if (code_[pc].op == op) keep(pc);
    }
  }

  void keep_stores_for(const Instruction& load) {
    if (!followed_.insert({load.space, load.object}).second) return;
    if (load.space == Space::Generic && load.object != kNone && !is_local(program_.objects[load.object].space)) return;
    if (load.space != Space::Private) keep_each(Op::Barrier);
    for (Pc pc = 0; pc < code_.size(); ++pc) {
      const Instruction& at = code_[pc];
      if (at.op == Op::Custom && program_.customs[at.target]->flow == Custom::Flow::Memory) keep_all();
      const bool may_alias = (at.space == load.space || at.space == Space::Generic || load.space == Space::Generic) &&
                             (at.object == load.object || at.object == kNone || load.object == kNone);
      if ((at.op != Op::Store && at.op != Op::Atomic) || !may_alias) continue;
      keep(pc);
      need(at.b);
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
  bool keeps_all_ = false;
};

}  // namespace

Slice slice_for_writes(const Program& program, uint64_t address) { return Slicer(program).slice(address); }

}  // namespace wg::emulator
