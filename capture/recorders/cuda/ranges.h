// The NVTX ranges that are open on this thread. NVTX is told of this library through NVTX_INJECTION64_PATH.
#pragma once

#include "capture/recorders/cuda/catalog.h"

namespace wg::cuda_recorder {

// The innermost. The ranges of all domains nest in the order of their opening. One reaches the spool with the first
// launch inside it.
spool::Id current_scope(Catalog& catalog);
std::vector<std::string> current_range_names();
// Told of each range, NVTX's or PyTorch's, from now on, and of those that are open on this thread.
using RangeListener = void (*)(std::string_view name, bool is_opening);
void tell_ranges_to(RangeListener listener);
// A record_function range that numbers an iteration becomes a range here, so that each has its span of time. Returns
// whether it is one.
bool take_torch_range(std::string_view name, bool is_opening);
// NVTX's payload extension has a push and a pop of its own, which pair with the plain ones too.
int push_range_with_payload(void* domain, const void* payloads, size_t count);
int pop_range_with_payload(void* domain, const void* payloads, size_t count);
// Of all threads: those that were left out because too many were open.
int64_t dropped_range_count();

}  // namespace wg::cuda_recorder
