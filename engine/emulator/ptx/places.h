// Turns PTX's source locations into a program's places and calls.
#pragma once

#include <tuple>

#include "engine/emulator/program.h"
#include "engine/ptx/syntax.h"

namespace wg::emulator::ptx {

class Places {
 public:
  Places(const PtxModule& module, Builder& builder) : module_(module), builder_(builder) {}

  // Sets the builder's place, for an instruction of the function that runs as `call`. Code that was inlined from the
  // toolkit's headers stands at the line that called it, and code with no line at the last line before it.
  void move_to(const PtxInstruction& instruction, uint32_t call);
  // A call from the current place.
  uint32_t add_call(const std::string& symbol);

 private:
  uint32_t file_of(int number);
  bool is_library(const PtxLocation& location) const;
  bool is_users(const Place& place) const;
  uint32_t inlined_call(uint32_t location, uint32_t call, int depth);

  const PtxModule& module_;
  Builder& builder_;
  std::map<int, uint32_t> files_;
  // By the calling call, its file and line, and the function.
  std::map<std::tuple<uint32_t, int, int, std::string>, uint32_t> inlined_calls_;
};

}  // namespace wg::emulator::ptx
