// What `report`, `check`, `diff` and `import` do with a job of several ranks.
#pragma once

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "capture/analysis/diff/diff.h"
#include "capture/analysis/ranks/job_findings.h"
#include "capture/analysis/time/roll_up.h"

namespace wg::cli {

bool is_folder(const std::string& path);

struct JobReportOptions {
  size_t most_rows = 20;
  bool is_by_rank = false;                // Only the table of ranks, with more columns.
  std::optional<capture::RollUpBy> sums;  // In place of the tables of ranks and collectives.
  bool folds_numbers = false;
};
// Of a job's folder, or of one capture.
void report_job(const std::string& path, const JobReportOptions& options, const Context& context);
void report_job(const capture::Job& job, const JobReportOptions& options, const Context& context);
// What the report of a capture with several ranks begins with.
void report_ranks_of_capture(const std::string& path, const Context& context);

// Each returns the exit status.
int check_job(const std::string& folder, bool fails_on_warning, const Context& context);
int import_job(const std::string& traces, const std::string& folder, bool force, const Context& context);

// What the check of a capture with several ranks begins with. Returns whether it found a fault.
bool check_ranks_of_capture(const std::string& path, const Context& context);

using Gates = std::vector<std::pair<std::string, capture::Gate>>;  // With their flags.
struct JudgedDiff {
  capture::Diff diff;
  Gates gates;
};
// `compare` is given the captures of the same ranks. Returns the gates of the whole job.
Gates diff_jobs(const capture::Both<std::string>& paths,
                const std::function<JudgedDiff(const capture::Readers&)>& compare, bool shows_all,
                const Context& context);

// The parts that these share.
void print_job_findings(const capture::Job& job, const std::vector<capture::JobFinding>& findings);
Json job_findings_json(const capture::Job& job, const std::vector<capture::JobFinding>& findings);
// For one steady iteration, where the job has any.
double per_iteration_ns(const capture::Job& job, int64_t steady_ns);

}  // namespace wg::cli
