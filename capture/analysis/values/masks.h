// Tells a mask or a sentinel from an overflow by running the pass on the CPU.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// Whether every infinity of that sign which the fault counts is on purpose. If not, the fault is narrowed to those that
// are not. Nothing where the pass cannot be run, or the answer depends on bytes that were not kept. log(0) counts as on
// purpose only if `has_mask_pattern`.
std::optional<bool> emulate_as_mask(const Reader& reader, Fault& fault, bool is_negative, bool has_mask_pattern);

}  // namespace wg::capture
