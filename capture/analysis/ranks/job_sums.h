// The time of all a job's ranks, summed by kernel, module, operator or line.
#pragma once

#include "capture/analysis/ranks/job.h"
#include "capture/analysis/time/roll_up.h"

namespace wg::capture {

// Slowest first. A row has no steps or iterations, and its passes belong to no one capture.
std::vector<RollUp> roll_up_job(const Job& job, RollUpBy by, const Progress& progress = no_progress);

}  // namespace wg::capture
