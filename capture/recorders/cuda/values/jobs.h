// Shares tensors out among the blocks of one launch of warpglass_measure, and says how it can read each.
#pragma once

#include "capture/recorders/cuda/values/kernels.h"

namespace wg::cuda_recorder {

// Of the first `count` jobs, whose layouts are given. There are about `most_blocks`, and at least one to a job.
void plan_jobs(Measurements& given, uint32_t count, uint64_t most_blocks);

}  // namespace wg::cuda_recorder
