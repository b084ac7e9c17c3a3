// The last things that are written of a recording: what it lacks, and the device's ceilings.
#pragma once

#include "capture/sources/program/endings.h"
#include "capture/sources/program/record.h"
#include "capture/sources/program/recording.h"

namespace wg::capture {

// Finishes the capture. `why_empty` becomes a notice if it has no passes.
void conclude(const ProgramOptions& options, Recording& recording, const std::string& why_empty,
              Completeness completeness);

}  // namespace wg::capture
