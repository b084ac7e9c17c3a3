// Stall samples: how often a warp was found at each instruction of a kernel, and what it was waiting for.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Database;
class Reader;

struct Stall {
  int64_t offset = 0;  // Of the instruction, from the start of the kernel's machine code.
  std::string reason;  // As NVIDIA names it: "long_scoreboard". A warp that did not wait is "selected".
  int64_t samples = 0;
  Id stack = 0;  // The instruction's source line, and then those that it was inlined into.
};

// Takes a Writer's next_record(). Samples of the same instruction and reason add up.
void add_stall(Database& database, Id kernel, const Stall& stall);

// In order of offset. Samples know no launch, so they are of every pass that ran this code, at any block size.
std::vector<Stall> read_stalls(const Reader& reader, Id kernel);

}  // namespace wg::capture
