// What the checks find in a kernel, each fault once however many threads repeat it.
#pragma once

#include "engine/emulator/workgroup.h"

namespace wg::emulator {

struct Finding {
  enum class Kind {
    Race,              // The other instruction and thread made the earlier access.
    DivergentBarrier,  // The other thread is at the other instruction, or has exited.
    OutOfBounds,
    Uninitialised,  // The instruction reads the value, and the other one uses it.
    UnknownMemory,  // No fault of the kernel: it reaches global memory that the launch does not have.
    // It stays in the launch's memory, but leaves an object whose end is a guess.
    Unbounded,
  };
  // What a race lacks. In all but the first, the other instruction is asynchronous.
  enum class Lack { Order, Wait, ProxyFence };
  enum class Use { Read, Write, Address, Branch };

  Kind kind = Kind::Race;
  Pc pc = 0;
  ThreadId thread;
  Use use = Use::Read;
  Pc other_pc = kNone;
  std::optional<ThreadId> other_thread;
  Use other_use = Use::Read;
  Space space = Space::Global;
  std::optional<uint64_t> address;
  uint32_t object = kNone;  // That the address was meant for.
  // Of an overrun that the address does not show: the index into an array, and its length.
  std::optional<std::array<int64_t, 2>> index;
  uint64_t count = 1;
  Lack lack = Lack::Order;
  // It is a read that a device can make safe, or one between a tensor's elements, and nothing that was stored depends
  // on it.
  bool is_unused = false;
  bool is_in_gap = false;
};

class Findings {
 public:
  explicit Findings(const Program& program) : program_(program) {}

  // One of the same kind, on the same lines and object, is only counted. Code without lines counts as one line.
  void add(const Finding& finding);
  // What an instruction read out of bounds has come to matter.
  void note_use(Pc read);
  // In the order in which they were found.
  const std::vector<Finding>& list() const { return list_; }

  // The first access to global memory that is meant for no known object, and so has no bounds of its own.
  Pc first_untraced = kNone;

 private:
  const Program& program_;
  std::vector<Finding> list_;
  std::map<std::array<uint64_t, 5>, size_t> places_;
  std::map<Pc, size_t> overruns_;
};

// The object that holds an address, or kNone.
uint32_t object_at(const Program& program, Space space, uint64_t address);

}  // namespace wg::emulator
