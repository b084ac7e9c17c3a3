// What a thread, the other lanes of its subgroup and shared memory hold at one moment.
#pragma once

#include "capture/code/debugger/trace.h"

namespace wg::debugger {

struct VariableState {
  std::string name;
  emulator::Operand holder;     // Its register is 0 where it lies in memory.
  std::vector<uint64_t> lanes;  // Its bits in each lane.
  bool is_set = true;           // Whether the debugged thread has given it a value yet.
};

struct SharedArray {
  std::string name;
  emulator::Type element = emulator::Type::U32;
  uint64_t address = 0;
  std::vector<std::byte> bytes;

  size_t size() const { return bytes.size() / emulator::bytes_of(element); }
  uint64_t bits(size_t index) const;
};

struct State {
  int lane = 0;  // The debugged thread's.
  std::vector<emulator::ThreadId> lanes;
  std::vector<VariableState> variables;  // Those in scope, locals first. Each part or element is one.
  std::vector<SharedArray> shared;
};

// Before an instruction of the trace, or after its last. It runs the workgroup again up to there.
State state_before(Runner& runner, const Trace& trace, size_t index, const Progress& progress);

// An instruction of any thread of the workgroup.
struct Moment {
  emulator::ThreadId thread;
  Clock clock = 0;
};

// The last write to a byte before an instruction of the trace. Nothing where the workgroup has not written it.
std::optional<Moment> last_write(Runner& runner, const Trace& trace, size_t index, emulator::Space space,
                                 uint64_t address, const Progress& progress);

}  // namespace wg::debugger
