// A kernel as a front end lowers it for one launch: a flat list of instructions, with every call inlined.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "engine/emulator/instruction.h"
#include "engine/emulator/launch.h"

namespace wg::emulator {

class Subgroup;

struct SourceFile {
  std::string name;
  std::string text;  // Empty where the code does not embed it.
};

// One inlined call. Call 0 is the entry point.
struct Call {
  std::string function;
  uint32_t caller = kNone;  // The Place of the call.
  uint32_t depth = 0;
};

// Where instructions come from. Those that one assembly instruction was lowered to share a Place.
struct Place {
  uint32_t file = kNone;
  uint32_t line = 0;  // From 1; 0 where it is unknown.
  uint32_t call = 0;
  uint32_t assembly = 0;  // From 1: a line of the PTX, or an instruction of the SPIR-V module.
  std::string opcode;     // As the assembly spells it: "div.rn.f32", "OpFDiv".
};

// A variable in memory, or a binding.
struct Object {
  std::string name;
  Space space = Space::Global;
  uint64_t address = 0;
  uint64_t size = 0;
  Type element = Type::U8;   // How a debugger shows it.
  uint32_t binding = kNone;  // Among the launch's.
  // A constant register of its own that holds its address, from which attribute_accesses() follows pointers.
  Reg pointer = 0;
  // What the source calls the place at an offset, such as "particles[3].direction.x". It is null where that is unknown.
  std::function<std::string(uint64_t offset)> path;

  bool holds(uint64_t first, uint64_t length) const {
    return first - address < size && length <= size - (first - address);
  }
};

// The contents of a register: `count` elements, the first in the low bits.
struct Operand {
  Reg reg = 0;
  Type type = Type::U32;
  uint8_t count = 1;
};

// What the user named. It lies in registers, or else is an object.
struct Variable {
  struct Part {
    std::string suffix;  // ".x", "[2].id", or nothing for a scalar.
    Operand value;
  };
  std::string name;
  uint32_t call = kNone;  // kNone for a global one.
  Pc first = 0;           // It is in scope from here until before `end`.
  Pc end = kNone;
  std::vector<Part> parts;
  uint32_t object = kNone;
};

// It must depend on its arguments alone.
using LaneFunction = uint64_t (*)(uint64_t a, uint64_t b, uint64_t c, int64_t immediate);

// An instruction of a front end's own, which sees the whole subgroup. Many threads may run one at once, so what it
// must remember goes in Workgroup::state(). It reaches memory only through Subgroup, so that observers see it.
class Custom {
 public:
  enum class Status { Done, Waiting };  // One that waits is run again after the other threads have had a turn.
  // How the results depend on the operands, for the checks that follow values.
  enum class Flow {
    WithinLanes,  // Each lane's results come from its own operands.
    AcrossLanes,  // As in a matrix product. The results count as initialised.
    Memory,       // Subgroup::load and Subgroup::store say it all.
  };

  virtual ~Custom() = default;
  virtual Status run(Subgroup& subgroup, Mask lanes) const = 0;

  // Every register that it reads and writes.
  std::vector<Operand> operands;
  std::vector<Operand> results;
  Flow flow = Flow::WithinLanes;
  // find_writer() leaves out one whose results no address depends on, unless it may write global memory.
  bool writes_global_memory = false;
};

struct Program {
  // What the emulator lacks, such as "OpImageSampleExplicitLod". A program that has any is not run.
  std::vector<std::string> unsupported;
  // What the front end had to take for granted, such as "the variable 'table' holds its initial value".
  std::vector<std::string> assumptions;

  Dim3 block{1, 1, 1};
  uint32_t shared_bytes = 0;   // With the dynamic part.
  uint32_t private_bytes = 0;  // Of each thread.
  // As in CUDA. In Vulkan, a barrier that a thread has left by returning is divergent.
  bool may_exit_before_barriers = false;

  std::vector<Instruction> instructions;  // To run past the last is to exit.
  uint32_t register_count = 1;
  std::unordered_map<Reg, uint64_t> constants{{0, 0}};  // The other registers start uninitialised.
  std::vector<LaneFunction> functions;
  std::vector<std::shared_ptr<const Custom>> customs;
  std::vector<Object> objects;

  std::vector<SourceFile> files;
  std::vector<Call> calls{Call{}};
  std::vector<Place> places{Place{}};
  std::vector<Variable> variables;

  const Place& place_of(Pc pc) const { return places[instructions[pc].place]; }
};

// Helps a front end to fill a program.
class Builder {
 public:
  Program program;

  Reg new_register() { return program.register_count++; }
  // Equal constants share a register.
  Reg constant(uint64_t bits);
  // Gives it a pointer register, and returns its index.
  uint32_t add_object(Object object);
  // Each name is kept once.
  void lacks(const std::string& what);

  // The instructions that follow come from here.
  void set_place(Place place);
  Pc next_pc() const { return static_cast<Pc>(program.instructions.size()); }
  // Sets its place. The reference holds until the next is added.
  Instruction& add(Instruction instruction);
  // These two give it a new register for its result, and return that.
  Reg compute(Instruction instruction);
  Reg compute(Op op, Type type, Reg a, Reg b = 0, Reg c = 0);
  // For the `target` of an Op::Function and an Op::Custom.
  uint32_t add_function(LaneFunction function);
  uint32_t add_custom(std::shared_ptr<const Custom> custom);

 private:
  std::unordered_map<uint64_t, Reg> registers_of_constants_{{0, 0}};
};

// For a front end whose pointers are plain numbers: sets the object of each access whose address derives from just one
// object's pointer register, or from a binding's pointer that is loaded from the parameters. It adds objects for those.
// The address of a Custom whose flow is Memory is its first operand, in its instruction's space.
void attribute_accesses(Program& program, const Launch& launch);

// The registers that an instruction reads (but for its guard) and writes, with the types that it takes them for.
std::vector<Operand> operands_of(const Program& program, const Instruction& instruction);
std::vector<Operand> results_of(const Program& program, const Instruction& instruction);

}  // namespace wg::emulator
