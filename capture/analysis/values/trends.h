// Warns of what comes before a NaN: values near a narrow type's limit, values that underflow, and values that grow.
#pragma once

#include "capture/analysis/values/fault_log.h"
#include "engine/base/progress.h"

namespace wg::capture {

// Goes by the statistics of a recording's outputs alone.
void warn_of_trends(const Reader& reader, FaultLog& log, const Progress& progress);

}  // namespace wg::capture
