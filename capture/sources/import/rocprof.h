// Reads what `rocprofv3 --output-format json` writes: dispatches, copies, the calls of HIP, HSA and RCCL, and ROCTx
// ranges.
#pragma once

#include "capture/sources/import/json_scanner.h"
#include "capture/sources/import/trace_reader.h"

namespace wg::capture {

// The one key of such a file.
inline constexpr std::string_view kRocprofKey = "rocprofiler-sdk-tool";

// The scanner stands before that key's value. Where it throws for damage, all before has been visited.
void read_rocprof(JsonScanner& json, const TraceVisitor& visit);

}  // namespace wg::capture
