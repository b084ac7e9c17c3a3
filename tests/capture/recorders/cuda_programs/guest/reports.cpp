// Built as libc10.so: it counts the reports that reach it.
#include "tests/capture/recorders/cuda_programs/guest/reports.h"

namespace {
int count = 0;
}

void c10::reportMemoryUsageToProfiler(void* /*address*/, int64_t /*size*/, size_t /*allocated*/, size_t /*reserved*/,
                                      Device /*device*/) {
  ++count;
}

void c10::reportOutOfMemoryToProfiler(int64_t /*size*/, size_t /*allocated*/, size_t /*reserved*/, Device /*device*/) {
  ++count;
}

extern "C" int report_count() { return count; }
