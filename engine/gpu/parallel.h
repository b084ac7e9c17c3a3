// Spreads independent jobs, such as compiling kernels, over all cores.
#pragma once

#include <cstddef>

#include "engine/base/progress.h"

namespace wg {

// A container or a batch system may grant far fewer than the machine has.
size_t usable_cores();

// Jobs start in order. Only the calling thread reports progress, and the first exception ends the work.
void in_parallel(size_t count, const std::function<void(size_t job)>& run, std::string_view stage,
                 const Progress& progress);

}  // namespace wg
