// What PTX's names stand for. Registers and memory are given out as the names are first used.
#pragma once

#include <deque>

#include "engine/emulator/program.h"
#include "engine/emulator/ptx/formats.h"

namespace wg::emulator::ptx {

struct Symbol {
  // A register, which the other lanes of a vector follow. For a variable or a function, one that holds its address.
  Reg reg = 0;
  bool is_register = false;
  Type type = Type::U64;  // Of a register, or a variable's element.
  uint32_t lanes = 1;
  Space space = Space::Global;
};

class Names {
 public:
  static constexpr uint64_t kReservedBytes = 1024;

  using Contents = std::map<std::string, std::string>;  // Of the module's variables, by symbol.

  Names(const PtxModule& module, Builder& builder, Launch& launch, const Contents& contents);

  // Each call has names of its own. `call` is one of Program::calls.
  void enter(const PtxFunction& function, uint32_t call);
  void leave() { frames_.pop_back(); }
  bool is_inside(const PtxFunction& function) const;
  // Makes a parameter of the current function the same memory as the caller's argument.
  void bind(const PtxVariable& parameter, const Symbol& argument);

  // As seen from a block of the current function. "v.y" is a lane of a vector.
  std::optional<Symbol> find(std::string_view name, uint32_t block);
  Symbol reserved_shared_memory();
  uint64_t address_of(const PtxFunction& function) const;

  // Places dynamic shared memory, attributes the accesses, and names the registers for a debugger.
  void finish();

 private:
  struct Block {
    std::map<std::string_view, const PtxVariable*> declared;
    std::map<std::string_view, Symbol> symbols;
  };
  struct Frame {
    const PtxFunction* function = nullptr;
    uint32_t call = 0;
    std::vector<Block> blocks;
  };

  std::optional<Symbol> find_in(Block& block, std::string_view name);
  std::optional<Symbol> find_in_module(std::string_view name);
  Symbol add_register(const PtxVariable& variable, std::string_view name);
  Symbol place(const PtxVariable& variable);
  uint64_t add_region(const PtxVariable& variable);
  void fill(const PtxVariable& variable, uint64_t address);
  void initialise(std::span<std::byte> bytes, Type type, std::span<const uint64_t> shape, const PtxOperand& value);
  void state_assumptions();
  void find_live_ranges();

  const PtxModule& module_;
  Builder& builder_;
  Launch& launch_;
  const Contents& contents_;
  Block module_block_;
  std::deque<Frame> frames_;
  // There is no recursion, so a variable in memory has one place, however often its function is called.
  std::map<const PtxVariable*, Symbol> placed_;
  std::map<uint32_t, const PtxVariable*> assumed_objects_;  // Global ones whose contents were not given.
  std::vector<uint32_t> dynamic_objects_;
  uint64_t dynamic_alignment_ = 16;
  uint64_t next_global_address_;
  uint64_t global_bytes_ = 0;
};

}  // namespace wg::emulator::ptx
