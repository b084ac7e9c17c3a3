// Finds kernels whose times a profiler has got wrong, as when a timestamp was lost or a counter wrapped.
#pragma once

#include "capture/store/database.h"

namespace wg::capture {

// A stream runs its kernels in order, so one cannot last far beyond the end of a later one. Each row of the staged
// table `kernel_run` that does so is left with no time and marked disturbed. Returns how many there are.
int64_t void_impossible_durations(Database& database);

}  // namespace wg::capture
