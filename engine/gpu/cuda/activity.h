// Kernel times from CUPTI's activity records.
#pragma once

#include "engine/gpu/device.h"

namespace wg::cuda {

// Throws if CUPTI is missing, or another tool has it.
void require_activity_records();

// The kernels that ran while `work` did, in order and timed from the first one's start. `work` must wait for them.
std::vector<Interval> trace_kernels(const std::function<void()>& work);

}  // namespace wg::cuda
