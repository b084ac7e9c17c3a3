// `warpglass check` of a job: the ranks that hang or failed, and the wrong values of all of them.
#include <fmt/core.h>

#include <algorithm>

#include "app/cli/jobs.h"
#include "capture/analysis/ranks/job_faults.h"
#include "capture/analysis/values/faults.h"
#include "capture/analysis/values/site.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

bool is_job_fault(const JobFinding& finding) { return finding.severity == Severity::Fault; }

// In a large job every rank may have the same ones, so only the first are described.
std::vector<JobFinding> describe_rank_faults(const Job& job, const std::vector<RankFault>& faults) {
  constexpr size_t kMostDescribed = 20;
  std::vector<JobFinding> findings;
  for (const auto& [rank, fault, time_ns] : std::span(faults).first(std::min(faults.size(), kMostDescribed))) {
    const Reader reader(job.capture_of(rank).path);
    const PassSite site = PassSites(reader).of(fault.pass, fault.node);
    const std::string place = describe(site);
    findings.push_back({.kind = fault.kind,
                        .severity = fault.severity,
                        .title = fmt::format("On rank {}: {}{}", job.ranks[rank].rank, headline(reader, fault),
                                             place.empty() ? "" : " (" + place + ")"),
                        .detail = fault.detail,
                        .advice = fault.advice,
                        .ranks = {rank},
                        .rank = rank,
                        .pass = fault.pass,
                        .source = site.source});
  }
  return findings;
}

// Why finding no fault proves nothing. Empty where it does.
std::string job_shortfall(const Job& job, const JobFaults& found, const std::vector<JobFinding>& gaps) {
  for (size_t rank = 0; rank < job.ranks.size(); ++rank) {
    if (const std::string& reason = found.coverage[job.ranks[rank].capture].shortfall; !reason.empty())
      return fmt::format("on rank {}, {}", job.ranks[rank].rank, reason);
  }
  const auto gap = std::ranges::find(gaps, Severity::Warning, &JobFinding::severity);
  return gap != gaps.end() ? gap->title : "";
}

}  // namespace

int check_job(const std::string& folder, bool fails_on_warning, const Context& context) {
  const Job job = analyse_job(folder, context.progress);
  JobFaults found = find_job_faults(job, context.progress);
  std::vector<JobFinding> findings = find_failures(job, context.progress);
  if (found.first_nan) {
    std::erase_if(found.faults, [&](const RankFault& one) {
      return one.rank == found.first_nan->rank && one.fault.pass == found.first_nan->pass;
    });
    findings.push_back(*found.first_nan);
  }
  const int64_t own_faults = std::ranges::count_if(findings, is_job_fault);
  const int64_t fault_count = own_faults + std::ssize(found.faults);
  const int64_t warning_count = std::ssize(findings) - own_faults + std::ssize(found.warnings);
  std::ranges::move(describe_rank_faults(job, found.faults), std::back_inserter(findings));
  std::ranges::move(describe_rank_faults(job, found.warnings), std::back_inserter(findings));
  const auto warnings = std::stable_partition(findings.begin(), findings.end(), is_job_fault);
  std::vector<JobFinding> gaps = list_job_gaps(job);
  std::erase_if(gaps, [](const JobFinding& gap) { return gap.severity == Severity::Note; });
  const std::string shortfall = job_shortfall(job, found, gaps);

  if (context.json) {
    Json::object({{"faults", job_findings_json(job, {findings.begin(), warnings})},
                  {"warnings", job_findings_json(job, {warnings, findings.end()})},
                  {"unlisted_faults", fault_count - (warnings - findings.begin())},
                  {"coverage", Json::object({{"complete", shortfall.empty()},
                                             {"reason", shortfall.empty() ? Json() : Json(shortfall)},
                                             {"ranks", job.ranks.size()},
                                             {"gaps", job_findings_json(job, gaps)}})}})
        .print();
  } else {
    print_job_findings(job, findings);
    print_line(fmt::format(
        "{}, {} on {}{}.", counted(fault_count, "fault", "faults"), counted(warning_count, "warning", "warnings"),
        counted(std::ssize(job.ranks), "rank", "ranks"), shortfall.empty() ? "" : ", in what could be examined"));
    if (fault_count + warning_count > std::ssize(findings))
      print_line("`warpglass check` of one capture lists all of its own.");
    for (const JobFinding& gap : gaps) print_line(gap.title + ".");
  }
  if (!shortfall.empty())
    print_note(
        fmt::format("there may be {}: {}", fault_count > 0 ? "more faults" : "faults that were not seen", shortfall));
  if (fault_count > 0 || (fails_on_warning && warning_count > 0)) return 1;
  return shortfall.empty() ? 0 : 2;
}

bool check_ranks_of_capture(const std::string& path, const Context& context) {
  const Job job = analyse_job(path, context.progress);
  std::vector<JobFinding> findings = find_hangs(job);
  if (std::optional<JobFinding> first = find_job_faults(job, context.progress).first_nan)
    findings.push_back(std::move(*first));
  if (context.json) {
    Json::object({{"job", Json::object({{"findings", job_findings_json(job, findings)}})}}).print();
  } else {
    print_job_findings(job, findings);
  }
  return std::ranges::any_of(findings, is_job_fault);
}

}  // namespace wg::cli
