// The CUDA side of a captured launch: its pointers, its shared memory and cluster, and its source lines.
#pragma once

#include "capture/analysis/kernels/captured_launch.h"

namespace wg::capture {

// Places the bindings, loads their memory, and lowers the PTX.
void load_cuda_launch(const Reader& reader, CapturedLaunch& captured);

}  // namespace wg::capture
