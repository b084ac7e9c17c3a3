// Cuts a program down to what decides where it writes, which in a matmul leaves out the whole sum.
#pragma once

#include "engine/emulator/program.h"

namespace wg::emulator {

struct Slice {
  Program program;           // It writes to the same places, but other values.
  std::vector<Pc> original;  // By its own Pc.
};

// For the instructions that may write an address in global memory.
Slice slice_for_writes(const Program& program, uint64_t address);

}  // namespace wg::emulator
