#include "capture/code/debugger/trace.h"

#include <algorithm>
#include <cmath>

namespace wg::debugger {

using namespace emulator;

namespace {

class Tracer final : public ThreadObserver {
 public:
  Tracer(Trace& trace, size_t most_instructions) : trace_(trace), most_instructions_(most_instructions) {}

  void before(Subgroup& subgroup, const Instruction& /*instruction*/, Mask lanes) override {
    if (!is_own(subgroup, lanes)) return;
    // An instruction that had to wait is tried again.
    trace_.values.resize(finished_values_);
    running_ = {subgroup.pc(), static_cast<uint32_t>(finished_values_), clock()};
    for (const Operand& operand : trace_.registers[running_.pc].operands)
      trace_.values.push_back(subgroup[operand.reg][lane()]);
  }

  void access(Subgroup& subgroup, const Access& access) override {
    if (!is_own(subgroup, access.lanes)) return;
    const uint64_t address = access.addresses[lane()];
    if (access.pc == running_.pc && running_.memory.size == 0)
      running_.memory = {access.kind, access.space, access.size, address};
    if (access.kind != Access::Kind::Read && access.space == Space::Global)
      trace_.outputs[address] = {trace_.instructions.size(), access.size};
  }

 private:
  void step_done(Subgroup& subgroup, const Instruction& /*instruction*/) override {
    for (const Operand& result : trace_.registers[running_.pc].results)
      trace_.values.push_back(subgroup[result.reg][lane()]);
    finished_values_ = trace_.values.size();
    trace_.instructions.push_back(running_);
    // Matrix instructions have hundreds of values each.
    constexpr size_t kValuesPerInstruction = 4;
    if (trace_.instructions.size() >= most_instructions_ ||
        finished_values_ >= kValuesPerInstruction * most_instructions_)
      subgroup.workgroup().stop();
  }

  Trace& trace_;
  size_t most_instructions_;
  Executed running_;
  size_t finished_values_ = 0;
};

// Whether any element of the register passes the test.
bool holds(const Operand& operand, uint64_t bits, bool (*test)(double)) {
  for (int i = 0; is_float(operand.type) && i < operand.count; ++i) {
    if (test(to_real(operand.type, bits >> (i * bits_of(operand.type))))) return true;
  }
  return false;
}

bool any_result(const Trace& trace, size_t index, bool (*test)(double)) {
  const std::vector<Operand>& results = trace.registers_of(index).results;
  for (size_t i = 0; i < results.size(); ++i) {
    if (holds(results[i], trace.result(index, i), test)) return true;
  }
  return false;
}

bool any_operand(const Trace& trace, size_t index, bool (*test)(double)) {
  const std::vector<Operand>& operands = trace.registers_of(index).operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (holds(operands[i], trace.operand(index, i), test)) return true;
  }
  return false;
}

bool is_nan(double value) { return std::isnan(value); }
bool is_infinite(double value) { return std::isinf(value); }

}  // namespace

Clock Trace::clock_before(size_t index) const {
  if (index < instructions.size()) return instructions[index].clock;
  return instructions.empty() ? 0 : instructions.back().clock + 1;
}

size_t Trace::index_at(Clock clock) const {
  return std::ranges::lower_bound(instructions, clock, {}, &Executed::clock) - instructions.begin();
}

Trace record_trace(Runner& runner, const ThreadId& thread, size_t most_instructions, const Progress& progress,
                   Observer& other) {
  const Program& program = runner.program();
  Trace trace{thread};
  for (const Instruction& instruction : program.instructions)
    trace.registers.push_back({operands_of(program, instruction), results_of(program, instruction)});
  Tracer tracer(trace, most_instructions);
  trace.ending = runner.run(thread, tracer, progress, &other);
  return trace;
}

std::optional<size_t> maker_of(const Program& program, const Trace& trace, Reg reg, size_t index) {
  std::optional<size_t> maker;
  while (index-- > 0 && !program.constants.contains(reg)) {
    if (std::ranges::count(trace.registers_of(index).results, reg, &Operand::reg) == 0) continue;
    const Instruction& instruction = program.instructions[trace.instructions[index].pc];
    if (!instruction.has(kHidden)) maker = index;
    if (instruction.op != Op::Move) break;
    reg = instruction.a;
  }
  return maker;
}

std::optional<size_t> first_nan(const Program& program, const Trace& trace) {
  std::optional<size_t> overflow;
  for (size_t index = 0; index < trace.instructions.size(); ++index) {
    const Instruction& instruction = program.instructions[trace.instructions[index].pc];
    if (instruction.has(kHidden) || instruction.op == Op::Move) continue;
    if (any_result(trace, index, is_nan)) return index;
    if (!overflow && instruction.op != Op::Load && any_result(trace, index, is_infinite) &&
        !any_operand(trace, index, is_infinite))
      overflow = index;
  }
  return overflow;
}

std::optional<size_t> last_store(const Trace& trace, uint64_t address) {
  auto output = trace.outputs.upper_bound(address);
  if (output == trace.outputs.begin()) return std::nullopt;
  --output;
  return address - output->first < output->second.size ? std::optional(output->second.index) : std::nullopt;
}

}  // namespace wg::debugger
