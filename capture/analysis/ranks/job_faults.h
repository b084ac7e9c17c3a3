// The wrong values of all a job's ranks, with the first NaN followed back through collectives to the rank that made it.
#pragma once

#include "capture/analysis/ranks/job_findings.h"
#include "capture/analysis/values/fault_list.h"

namespace wg::capture {

struct RankFault {
  size_t rank = 0;  // An index into Job::ranks.
  Fault fault;
  double time_ns = 0;  // The end of its pass, by the job's clock.
};

struct JobFaults {
  // Earliest first. Values that a rank only received from their maker are left out.
  std::vector<RankFault> faults;
  std::vector<RankFault> warnings;
  std::vector<Coverage> coverage;  // Beside Job::captures.
  std::optional<JobFinding> first_nan;
};

JobFaults find_job_faults(const Job& job, const Progress& progress = no_progress);

// An index into Job::ranks. For the pass 0, or one of no rank, it is the capture's first.
size_t rank_of_pass(const Job& job, size_t capture, const Reader& reader, Id pass);

}  // namespace wg::capture
