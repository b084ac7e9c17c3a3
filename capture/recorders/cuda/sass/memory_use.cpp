#include "capture/recorders/cuda/sass/memory_use.h"

#include <set>
#include <stdexcept>

#include "capture/recorders/cuda/sass/machine.h"

namespace wg::cuda_recorder::sass {
namespace {

constexpr int64_t kStep = Instruction::kBytes;

// An instruction's offset, after the offsets that the calls which led to it return to.
using Position = std::vector<int64_t>;

struct Unreadable : std::runtime_error {
  Unreadable() : std::runtime_error("its machine code could not be followed") {}
};

// Runs the machine along every path, until what is known at the start of each block stops changing.
class Walk {
 public:
  Walk(const MachineCode& code, Machine& machine) : code_(code), machine_(machine) {
    for (size_t at = 0; at + kStep <= code.instructions.size(); at += kStep) {
      const Instruction& instruction = instructions_.emplace_back(code.instructions.substr(at), code.architecture);
      if (instruction.effect() == Effect::Branch)
        block_starts_.insert(static_cast<int64_t>(at) + kStep + instruction.branch_distance());
      if (instruction.effect() == Effect::Move && instruction.b().kind == Operand::Kind::Immediate)
        moved_constants_.insert(instruction.b().number);
    }
    for (const auto& entry : code.jump_targets) block_starts_.insert(entry.second.begin(), entry.second.end());
  }

  void run() {
    reach({0}, {});
    while (!waiting_.empty()) {
      run_block(waiting_.extract(waiting_.begin()).value());
      if (!waiting_.empty() || !machine_.take_memory_change()) continue;
      for (const auto& entry : known_) waiting_.insert(entry.first);
    }
  }

 private:
  // These bound the time and the memory that one kernel takes.
  static constexpr int64_t kMostSteps = 20'000'000;
  static constexpr size_t kMostBlocks = 20'000;
  static constexpr size_t kDeepestCall = 8;

  void reach(const Position& position, const Registers& registers) {
    const auto [known, is_new] = known_.try_emplace(position, registers);
    if (is_new || known->second.merge(registers)) waiting_.insert(position);
    steps_ += kRegisterCount / 16;
    if (known_.size() > kMostBlocks || position.size() > kDeepestCall) throw Unreadable();
  }

  void reach_offset(Position position, int64_t offset, const Registers& registers) {
    position.back() = offset;
    reach(position, registers);
  }

  void run_block(Position position) {
    Registers registers = known_.at(position);
    for (int64_t& offset = position.back();;) {
      if (offset < 0 || offset / kStep >= std::ssize(instructions_) || ++steps_ > kMostSteps) throw Unreadable();
      const Instruction& instruction = instructions_[offset / kStep];
      offset += kStep;
      if (instruction.effect() < Effect::Branch || instruction.effect() == Effect::ExternalCall) {
        machine_.execute(instruction, registers);
      } else {
        const std::optional<bool> guard = registers.test(instruction.guard());
        const std::optional<bool> condition = registers.test(instruction.condition());
        if (guard != false && condition != false) jump(instruction, position, registers);
        if (guard == true && condition == true) return;
      }
      if (block_starts_.contains(offset)) return reach(position, registers);
    }
  }

  // `next` is the position after the instruction.
  void jump(const Instruction& instruction, Position next, const Registers& registers) {
    const int64_t offset = next.back();
    switch (instruction.effect()) {
      case Effect::Exit: return;
      case Effect::Call:
        // The caller puts the offset to return to in a register. A call without that is only a jump.
        if (moved_constants_.contains(offset)) next.push_back(0);
        [[fallthrough]];
      case Effect::Branch: return reach_offset(next, offset + instruction.branch_distance(), registers);
      case Effect::Return:
        next.pop_back();
        if (next.empty()) throw Unreadable();
        return reach(next, registers);
      case Effect::IndirectBranch: {
        const auto targets = code_.jump_targets.find(offset - kStep);
        if (targets == code_.jump_targets.end()) throw Unreadable();
        for (const uint32_t target : targets->second) reach_offset(next, target, registers);
        return;
      }
      default: throw Unreadable();
    }
  }

  const MachineCode& code_;
  Machine& machine_;
  std::vector<Instruction> instructions_;
  std::set<int64_t> block_starts_;
  std::set<int64_t> moved_constants_;
  std::map<Position, Registers> known_;
  std::set<Position> waiting_;
  int64_t steps_ = 0;
};

}  // namespace

MemoryUse unknown_memory_use(size_t slot_count, std::string reason) {
  return {std::vector<SlotUse>(slot_count, {spool::Access::Maybe, spool::Access::Maybe}), std::move(reason)};
}

MemoryUse find_memory_use(const MachineCode& code, const Arguments& arguments) {
  const size_t slot_count = arguments.slot_count;
  if (!Instruction::can_decode(code.architecture))
    return unknown_memory_use(slot_count,
                              "the machine code of sm_" + std::to_string(code.architecture) + " is not known");
  Machine machine(code, arguments);
  try {
    Walk(code, machine).run();
  } catch (const Unreadable& error) {
    return unknown_memory_use(slot_count, error.what());
  }
  return machine.result();
}

}  // namespace wg::cuda_recorder::sass
