// What a user should know about a job: who hangs, who is slow, and what communication costs.
#pragma once

#include "capture/analysis/ranks/job.h"

namespace wg::capture {

struct JobFinding {
  std::string kind;  // docs/ranks.md lists them.
  Severity severity = Severity::Note;
  std::string title;  // Plain text, as are the sentences after it.
  std::string detail;
  std::string advice;
  std::vector<size_t> ranks;  // Those that it blames, as indices into Job::ranks.
  // The evidence, as far as there is any.
  std::optional<size_t> rank;
  Id pass = 0;
  std::string source;      // "train.py:41 in step"
  double at_stake_ns = 0;  // The most that the job could gain, in all of its steady time.
  // Of a finding on one call.
  std::string communicator;
  int64_t sequence = 0;
  std::string function;
};

// The straggler, the waiting that no one rank causes, and the communication that computing does not hide.
std::vector<JobFinding> find_slow_ranks(const Job& job, const Progress& progress = no_progress);
// The ranks that did not enter a collective, or entered another than the rest.
std::vector<JobFinding> find_hangs(const Job& job);
// What is missing from the job or was guessed. A warning means that the job was not seen whole.
std::vector<JobFinding> list_job_gaps(const Job& job);
// The ranks that crashed, ran out of memory or are stuck in a kernel, and then the hangs.
std::vector<JobFinding> find_failures(const Job& job, const Progress& progress = no_progress);

// All of those, with what most needs attention first.
std::vector<JobFinding> list_job_findings(const Job& job, const Progress& progress = no_progress);
// The same without what the report of a job's only capture says anyway.
std::vector<JobFinding> list_findings_between_ranks(const Job& job, const Progress& progress = no_progress);

// With its first letter a capital.
std::string capitalised(std::string text);

}  // namespace wg::capture
