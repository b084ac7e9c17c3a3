// Which dispatches may run at the same time.
#pragma once

#include "engine/gpu/device.h"

namespace wg {

// Cuts the dispatches into waves: a few in a row, none of which writes memory that another binds. A wave starts when
// the one before it has finished.
std::vector<std::span<const Dispatch>> waves_of(std::span<const Dispatch> dispatches, bool may_overlap);

}  // namespace wg
