// Finds the captures that an earlier run left in a job's folder, as one with more ranks or on other hosts does.
#pragma once

#include "capture/analysis/ranks/capture_scan.h"

namespace wg::capture {

// Each such capture loses its ranks, and gets the reason as its error. The latest run is the newest that has a rank 0.
void leave_out_earlier_runs(std::vector<ScannedCapture>& captures);

}  // namespace wg::capture
