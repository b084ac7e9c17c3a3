// The table behind the `iteration` column of the view `passes`. It is filled once the passes are all there.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// Iterations of one process that follow one another, and each span `length` ids of passes.
struct IterationRun {
  Id process = 0;
  Id first_pass = 0;
  Id last_pass = 0;
  int64_t first_number = 1;
  int64_t length = 1;
};

// In order of process, then pass. Empty where the table was never filled.
std::vector<IterationRun> read_iteration_runs(const Reader& reader);

// The capture must have been opened by a Reader, be of the newest format, and have no writer.
void replace_iteration_runs(const std::string& path, const std::vector<IterationRun>& runs);

}  // namespace wg::capture
