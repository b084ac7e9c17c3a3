// The driver's calls that the examiner has to know of, beside those that Calls hands it: all that write memory, that
// order other work after a stream's, or that change a graph.
#pragma once

#include "capture/recorders/cuda/values/examiner.h"

namespace wg::cuda_recorder {

// Those that have to be subscribed to, for as long as the program runs.
std::vector<CUpti_CallbackId> examined_calls();

// On entry and on exit, after Calls has had its turn. Other calls are passed over.
void examine_call(Examiner& examiner, CUpti_CallbackId id, const CUpti_CallbackData& call, bool is_recorded);

}  // namespace wg::cuda_recorder
