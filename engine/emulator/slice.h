// Cuts a program down to what decides its addresses, which in a matmul leaves out the whole sum.
#pragma once

#include "engine/emulator/program.h"

namespace wg::emulator {

struct Slice {
  Program program;           // It reaches the same places, but writes other values.
  std::vector<Pc> original;  // By its own Pc.
};

// For the instructions that may write an address in global memory.
Slice slice_for_writes(const Program& program, uint64_t address);

enum class Addresses { OfWrittenMemory, All };
// For every access to global memory that the kernel writes, or for all accesses. What their addresses depend on is
// computed in full, even through global memory.
Slice slice_for_addresses(const Program& program, Addresses addresses);

}  // namespace wg::emulator
