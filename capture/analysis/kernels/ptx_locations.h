// Gives source lines back to the PTX that a cubin holds, as Triton's do.
#pragma once

#include "engine/ptx/syntax.h"

namespace wg::capture {

// That PTX has a blank line for each .loc. The cubin's tables give both lines of each machine instruction, and so those
// of the PTX. A module that has locations of its own, or that is not the cubin's, is left as it is.
void restore_locations(PtxModule& module, std::string_view ptx, std::string_view cubin, std::string_view symbol);

}  // namespace wg::capture
