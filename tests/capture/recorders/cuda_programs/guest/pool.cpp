// Built as libc10_cuda.so: it reports blocks and refusals as PyTorch's CUDA allocator does.
#include "tests/capture/recorders/cuda_programs/guest/reports.h"

namespace {
int64_t allocated = 0;
}

extern "C" void report_block(void* address, int64_t size) {
  c10::reportMemoryUsageToProfiler(address, size, allocated += size, 0, {});
}

extern "C" void report_refusal(int64_t size, int64_t reserved) {
  c10::reportOutOfMemoryToProfiler(size, allocated, reserved, {});
}
