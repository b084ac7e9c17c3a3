// Spreads independent jobs, such as compiling kernels, over all cores.
#pragma once

#include <cstddef>

#include "engine/base/progress.h"

namespace wg {

// Jobs start in order. Only the calling thread reports progress, and the first exception ends the work.
void in_parallel(size_t count, const std::function<void(size_t job)>& run, std::string_view stage,
                 const Progress& progress);

}  // namespace wg
