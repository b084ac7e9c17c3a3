// Tells a mask from an overflow to -Inf by running the pass on the CPU.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// Whether every -Inf that the fault counts is on purpose. Nothing where its bytes or code were not kept, or
// it cannot be run. log(0) counts as on purpose only if `has_mask_pattern`.
std::optional<bool> emulate_as_mask(const Reader& reader, const Fault& fault, bool has_mask_pattern);

}  // namespace wg::capture
