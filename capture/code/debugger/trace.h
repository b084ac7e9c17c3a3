// Every instruction that one thread ran, with the values that it read and made.
#pragma once

#include "capture/code/debugger/thread_run.h"

namespace wg::debugger {

// The first access to memory of an instruction.
struct MemoryUse {
  emulator::Access::Kind kind = emulator::Access::Kind::Read;
  emulator::Space space = emulator::Space::Global;
  uint32_t size = 0;  // 0 where there is no access.
  uint64_t address = 0;
};

struct Executed {
  emulator::Pc pc = 0;
  uint32_t first_value = 0;  // In Trace::values: its operands, and then its results.
  Clock clock = 0;
  MemoryUse memory;
};

struct Trace {
  // The registers of one of the program's instructions.
  struct Registers {
    std::vector<emulator::Operand> operands;
    std::vector<emulator::Operand> results;
  };

  // A range of global memory that the thread wrote.
  struct Output {
    size_t index = 0;  // Of the last instruction that wrote it.
    uint32_t size = 0;
  };

  emulator::ThreadId thread;
  std::vector<Executed> instructions;
  std::vector<uint64_t> values;
  std::vector<Registers> registers;    // By Pc.
  std::map<uint64_t, Output> outputs;  // By address.
  emulator::Ending ending;             // Stopped, where the trace is cut at its limit.

  bool is_whole() const { return ending.kind != emulator::Ending::Kind::Stopped; }
  const Registers& registers_of(size_t index) const { return registers[instructions[index].pc]; }
  uint64_t operand(size_t index, size_t number) const { return values[instructions[index].first_value + number]; }
  uint64_t result(size_t index, size_t number) const {
    return operand(index, registers_of(index).operands.size() + number);
  }
  // The moment before an instruction, or for the index past the last, after them all.
  Clock clock_before(size_t index) const;
  // The first instruction at or after the moment.
  size_t index_at(Clock clock) const;
};

// With their values, this many take about 400 MB.
constexpr size_t kMostInstructions = 6'000'000;

Trace record_trace(Runner& runner, const emulator::ThreadId& thread, size_t most_instructions, const Progress& progress,
                   emulator::Observer& other);

// The instruction that computed what the register held before `index`, looking through copies. Nothing for a constant.
std::optional<size_t> maker_of(const emulator::Program& program, const Trace& trace, emulator::Reg reg, size_t index);

// The first instruction that gives a NaN, or failing that, one that makes an infinity from finite operands.
std::optional<size_t> first_nan(const emulator::Program& program, const Trace& trace);

// The last instruction that writes that byte of global memory.
std::optional<size_t> last_store(const Trace& trace, uint64_t address);

}  // namespace wg::debugger
