// Lets the program's own torch.profiler run beside the recorder, though CUPTI serves only one client.
//
// PyTorch's calls that would take CUPTI over are redirected here. It then gets a copy of the recorder's activity
// records.
#pragma once

#include <cupti_activity.h>

#include <span>

namespace wg::cuda_recorder {

// The recorder's kinds of records. A kind stays on while either the recorder or the guest wants it. Throws if CUPTI
// refuses.
void switch_recorded_activities(bool is_on);

// `library` is from dlopen.
void host_profiler_of(void* library);

// Once the recorder has read the records, since this changes their times to the guest's clock.
void share_with_guest(std::span<uint8_t> records);

}  // namespace wg::cuda_recorder
