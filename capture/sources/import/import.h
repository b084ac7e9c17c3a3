// Another profiler's trace, such as that of torch.profiler or Nsight Systems, becomes the capture of a recorded
// program.
#pragma once

#include <string>
#include <vector>

#include "engine/base/progress.h"

namespace wg::capture {

struct TraceOptions {
  std::string trace_path;
  std::string capture_path;
  bool force = false;
  std::vector<std::string> command;
};

// Where the trace goes wrong part of the way, this throws after keeping the rest in an incomplete capture. Either
// way, `written` is given the capture once it is closed.
void import_trace(const TraceOptions& options, const Progress& progress = no_progress,
                  const std::function<void(const std::string& path)>& written = {});

}  // namespace wg::capture
