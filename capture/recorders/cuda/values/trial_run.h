// Finds out which of the NaNs and infinities in a kernel's outputs it writes again, as in a steady loop.
//
// Comparing bytes cannot tell, and a slot may run on over other tensors that hold some. So the kernel is first run on
// copies of the allocations that it writes, in which each such value has its lowest bit flipped. The program's own
// memory is only read.
#pragma once

#include "capture/recorders/cuda/values/staging.h"
#include "capture/recorders/cuda/values/steps.h"

namespace wg::cuda_recorder {

struct TrialRun {
  const KernelLaunch& launch;
  const std::vector<ParameterSpan>& spans;
  const std::string& arguments;
  Allocations& allocations;
  Staging& staging;
};

// Only for a kernel all of whose stores were followed to `slots`, while the device is idle. It sets `knows_rewrites`
// and `rewritten` in the slots that `marked` lists, unless the copies do not fit. Throws std::runtime_error.
void find_rewrites(const TrialRun& trial, std::vector<Slot>& slots, const std::vector<size_t>& marked);

}  // namespace wg::cuda_recorder
