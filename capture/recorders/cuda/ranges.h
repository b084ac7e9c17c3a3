// The NVTX ranges that are open on this thread. NVTX is told of this library through NVTX_INJECTION64_PATH.
#pragma once

#include "capture/recorders/cuda/ledger.h"

namespace wg::cuda_recorder {

// The innermost. A range reaches the spool with the first launch inside it.
spool::Id current_scope(Ledger& ledger);
std::vector<std::string> current_range_names();

}  // namespace wg::cuda_recorder
