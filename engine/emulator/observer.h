// Watches a workgroup run. The checks and the debugger are observers; the core only steps.
#pragma once

#include <cstddef>
#include <span>

#include "engine/emulator/instruction.h"

namespace wg::emulator {

class Subgroup;
class Workgroup;

// Names asynchronous work that one wait covers. They count from 1 in each run of a workgroup.
using Ticket = uint32_t;

// What some lanes of a subgroup are about to do to memory. It is never Generic.
struct Access {
  enum class Kind : uint8_t { Read, Write, Atomic };

  Kind kind = Kind::Read;
  Space space = Space::Global;
  Pc pc = 0;
  uint32_t size = 0;  // Of each lane's part.
  Mask lanes = 0;
  Mask outside = 0;                     // Those of them that reach no memory, so read 0 and write nothing.
  const uint64_t* addresses = nullptr;  // By lane.
  std::byte* const* bytes = nullptr;    // By lane: the memory itself, as yet unchanged. Null for those outside.
  // The register that is loaded or stored, from its byte `first_byte` on. It is 0 where there is none.
  Reg reg = 0;
  uint32_t first_byte = 0;
  const std::byte* data = nullptr;  // What one lane writes, where it comes from no register.
  Ticket ticket = 0;                // Of an asynchronous one, which may happen at any time until that is complete.
};

// Threads that a barrier holds or lets go.
struct Arrival {
  uint32_t subgroup = 0;
  Mask lanes = 0;
  Pc pc = 0;
};

class Observer {
 public:
  virtual ~Observer() = default;

  // Whether it needs before() and after(), which slow a run down.
  virtual bool watches_instructions() const { return false; }

  virtual void start(Workgroup& /*workgroup*/) {}
  virtual void finish(Workgroup& /*workgroup*/) {}
  // The lanes test the instruction's guard. It too is called only for an observer that watches instructions.
  virtual void guard(Subgroup& /*subgroup*/, const Instruction& /*instruction*/, Mask /*lanes*/) {}
  // Around each instruction, for the lanes that pass its guard. A Custom that waits has a before() for each try.
  virtual void before(Subgroup& /*subgroup*/, const Instruction& /*instruction*/, Mask /*lanes*/) {}
  virtual void after(Subgroup& /*subgroup*/, const Instruction& /*instruction*/, Mask /*lanes*/) {}
  virtual void access(Subgroup& /*subgroup*/, const Access& /*access*/) {}
  // Of an Op::CheckIndex.
  virtual void bad_index(Subgroup& /*subgroup*/, const Instruction& /*instruction*/, Mask /*lanes*/) {}

  // A barrier lets threads go. `is_stuck` says that it does so only because no thread could go on.
  virtual void barrier(Workgroup& /*workgroup*/, std::span<const Arrival> /*arrivals*/, bool /*is_stuck*/) {}
  virtual void subgroup_barrier(Subgroup& /*subgroup*/, Mask /*lanes*/) {}
  // The lanes pass values to one another, by a shuffle, a ballot or a reduction.
  virtual void exchange(Subgroup& /*subgroup*/, Mask /*lanes*/) {}
  virtual void fence(Subgroup& /*subgroup*/) {}
  virtual void release(Subgroup& /*subgroup*/, uint64_t /*key*/) {}
  virtual void acquire(Subgroup& /*subgroup*/, uint64_t /*key*/) {}
  // The results of the Custom that is running are not there until the ticket is complete.
  virtual void defer_results(Subgroup& /*subgroup*/, Ticket /*ticket*/) {}
  virtual void complete(Subgroup& /*subgroup*/, Ticket /*ticket*/, Mask /*lanes*/) {}
  virtual void proxy_fence(Subgroup& /*subgroup*/) {}
};

}  // namespace wg::emulator
