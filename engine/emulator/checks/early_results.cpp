// Finds the results of asynchronous products that are used before their wait.
#include <algorithm>

#include "engine/emulator/checks/checks.h"

namespace wg::emulator {
namespace {

class EarlyResults : public Observer {
 public:
  EarlyResults(const Program& program, Findings& findings) : program_(program), findings_(findings) {}

  bool watches_instructions() const override {
    return std::ranges::any_of(program_.customs,
                               [](const auto& custom) { return custom->flow == Custom::Flow::AcrossLanes; });
  }

  void start(Workgroup& workgroup) override { warps_.assign(workgroup.subgroups().size(), {}); }

  void defer_results(Subgroup& subgroup, Ticket ticket) override {
    Warp& warp = warps_[subgroup.index()];
    warp.registers.resize(program_.register_count);
    if (warp.open.empty() || warp.open.back() != ticket) warp.open.push_back(ticket);
    for (const Operand& result : results_of(program_, program_.instructions[subgroup.pc()]))
      warp.registers[result.reg] = {ticket, subgroup.pc()};
    has_deferred_ = true;
  }

  void complete(Subgroup& subgroup, Ticket ticket, Mask /*lanes*/) override {
    std::erase(warps_[subgroup.index()].open, ticket);
  }

  void before(Subgroup& /*subgroup*/, const Instruction& /*at*/, Mask /*lanes*/) override { has_deferred_ = false; }

  void after(Subgroup& subgroup, const Instruction& at, Mask lanes) override {
    Warp& warp = warps_[subgroup.index()];
    // A product may add to the sums of one before it.
    if (warp.open.empty() || has_deferred_) return;
    Source given;
    const auto take = [&](Reg reg) {
      if (std::ranges::count(warp.open, warp.registers[reg].ticket) > 0) given = warp.registers[reg];
    };
    for (const Reg reg : {at.a, at.b, at.c}) take(reg);
    if (at.op == Op::Custom) {
      for (const Operand& operand : program_.customs[at.target]->operands) take(operand.reg);
    }
    // Compilers copy the registers around a loop, and the assembler makes nothing of that.
    const bool is_copy = at.op == Op::Move || at.op == Op::Select || at.op == Op::Insert || at.op == Op::Extract;
    if (at.result != 0) warp.registers[at.result] = is_copy ? given : Source();
    if (given.ticket == 0 || is_copy) return;
    const ThreadId thread = subgroup.thread(std::countr_zero(lanes));
    findings_.add({.kind = Finding::Kind::Race,
                   .pc = subgroup.pc(),
                   .thread = thread,
                   .other_pc = given.pc,
                   .other_thread = thread,
                   .other_use = Finding::Use::Write,
                   .lack = Finding::Lack::Wait});
  }

 private:
  struct Source {
    Ticket ticket = 0;
    Pc pc = 0;
  };
  struct Warp {
    std::vector<Ticket> open;
    std::vector<Source> registers;
  };

  const Program& program_;
  Findings& findings_;
  std::vector<Warp> warps_;
  bool has_deferred_ = false;
};

}  // namespace

std::unique_ptr<Observer> early_result_check(const Program& program, Findings& findings) {
  return std::make_unique<EarlyResults>(program, findings);
}

}  // namespace wg::emulator
