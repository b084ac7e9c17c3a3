// Out-of-memory errors as `check` and `memory` print them.
#pragma once

#include "app/cli/output.h"
#include "capture/analysis/memory/out_of_memory.h"

namespace wg::cli {

// With the members of any other entry of `check`.
Json out_of_memory_json(const capture::Reader& reader, const capture::OutOfMemory& error);
void print_out_of_memory(const capture::OutOfMemory& error);

Json with_owner(const Json& object, const capture::MemoryOwner& owner);
// Its bytes, and the `top` largest kinds, modules and lines.
Json holdings_json(const capture::Holdings& holdings, size_t top, bool folds_numbers = false);

}  // namespace wg::cli
