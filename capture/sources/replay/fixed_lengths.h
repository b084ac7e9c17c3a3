// Makes a shader see its bindings' own lengths while it is given longer ones.
#pragma once

#include "engine/gpu/foreign.h"

namespace wg::capture {

// The launch's SPIR-V with a constant for each OpArrayLength. Nothing if it asks an array of descriptors for one.
std::optional<std::string> with_fixed_lengths(const ForeignLaunch& launch);

}  // namespace wg::capture
