// Finds the thread that writes an address, without running the whole launch.
#pragma once

#include "engine/emulator/workgroup.h"

namespace wg::emulator {

struct Writer {
  ThreadId thread;
  Pc pc = 0;
};

// It runs only what the addresses of global stores depend on, and tries the likeliest workgroups first. Where several
// threads write the byte, it gives the last in the first workgroup that it finds. The launch's memory is left as it
// was.
std::optional<Writer> find_writer(const Program& program, Launch& launch, uint64_t address,
                                  uint64_t step_limit = UINT64_MAX);

}  // namespace wg::emulator
