// The values run: statistics of each pass's buffers, and as many of their bytes as the budget allows.
#pragma once

#include "capture/model/record.h"
#include "capture/model/structure.h"
#include "engine/gpu/runner.h"

namespace wg::capture {

void record_values(Writer& writer, RunWriter& runs, Runner& runner, const ValueOptions& options,
                   const Progress& progress);

}  // namespace wg::capture
