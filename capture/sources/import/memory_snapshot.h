// A memory snapshot of PyTorch's becomes a capture that has allocations and no passes.
#pragma once

#include "capture/sources/import/import.h"

namespace wg::capture {

// Whether it is a regular file that starts as a pickle, gzipped or not.
bool may_be_memory_snapshot(const std::string& path);

void import_memory_snapshot(const TraceOptions& options, const Progress& progress = no_progress);

}  // namespace wg::capture
