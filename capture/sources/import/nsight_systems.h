// Reads the SQLite export of Nsight Systems: kernels, copies, fills, CUDA's calls and NVTX ranges.
#pragma once

#include "capture/sources/import/trace_reader.h"

namespace wg::capture {

// The database is untrusted: only plain tables are read, each from start to end, so none of its SQL runs.
// Throws where it is damaged, or is another tool's.
void read_nsight_systems(const std::string& path, const TraceVisitor& visit, const Progress& progress);

}  // namespace wg::capture
