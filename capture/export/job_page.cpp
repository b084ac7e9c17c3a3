#include <algorithm>

#include "capture/analysis/ranks/job_findings.h"
#include "capture/export/html.h"
#include "capture/export/page.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

std::vector<html::Figure> job_figures(const Job& job, const std::vector<JobFinding>& findings) {
  std::vector<html::Figure> all{{std::to_string(job.ranks.size()), job.ranks.size() == 1 ? "rank" : "ranks"}};
  if (const auto faults = std::ranges::count(findings, Severity::Fault, &JobFinding::severity); faults > 0)
    all.insert(all.begin(), {counted(faults, "fault", "faults"), "in the job", "fault"});
  const auto straggler = std::ranges::find(findings, "straggler", &JobFinding::kind);
  if (straggler != findings.end())
    all.push_back({describe_ranks(job, straggler->ranks), "the others wait for", "warning"});
  if (job.steady.count() > 0) {
    const JobRank& slowest =
        *std::ranges::max_element(job.ranks, {}, [](const JobRank& one) { return one.steady.wall_ns; });
    all.push_back(
        {format_duration(static_cast<double>(slowest.steady.wall_ns) / static_cast<double>(job.steady.count())),
         fmt::format("an iteration, the mean of {}", job.steady.count())});
  }
  all.push_back({std::to_string(job.joined_calls), "joined collectives"});
  return all;
}

// Where not all fit, those that wait least are shown.
std::string table_of_ranks(const Job& job, size_t most_rows) {
  std::vector<const JobRank*> shown;
  shown.reserve(job.ranks.size());
  for (const JobRank& rank : job.ranks) shown.push_back(&rank);
  std::ranges::stable_sort(shown, {}, [](const JobRank* rank) { return rank->steady.waiting_ns; });
  shown.resize(std::min(shown.size(), most_rows));
  std::ranges::sort(shown);
  const auto each = [&](int64_t time_ns) {
    return format_duration(static_cast<double>(time_ns) /
                           static_cast<double>(std::max<int64_t>(job.steady.count(), 1)));
  };
  std::vector<html::Row> rows;
  for (const JobRank* rank : shown) {
    const RankTime& time = rank->steady;
    rows.push_back({fmt::format("rank {}{}{}", rank->rank, rank->host.empty() ? "" : " on ", rank->host),
                    0,
                    static_cast<double>(time.waiting_ns) / static_cast<double>(std::max<int64_t>(time.wall_ns, 1)),
                    {each(time.waiting_ns), each(time.transfer_ns), each(time.compute_ns), each(time.idle_ns()),
                     each(time.wall_ns)}});
  }
  return html::table(job.steady.count() > 0 ? "Waiting by rank, in an iteration" : "Waiting by rank",
                     {"", "Waiting", "Transfer", "Compute", "Idle", "Time"}, rows, job.ranks.size(), true);
}

std::string table_of_collectives(const Job& job, size_t most_rows) {
  double whole_ns = 0;
  for (const CollectiveSum& sum : job.collectives) whole_ns += sum.transfer_ns + sum.waiting_ns;
  if (whole_ns <= 0) return {};
  std::vector<html::Row> rows;
  for (const CollectiveSum& sum : std::span(job.collectives).first(std::min(job.collectives.size(), most_rows))) {
    rows.push_back({fmt::format("{}{} over {}", sum.function, sum.bytes > 0 ? " of " + format_bytes(sum.bytes) : "",
                                counted(sum.ranks, "rank", "ranks")),
                    0,
                    (sum.transfer_ns + sum.waiting_ns) / whole_ns,
                    {std::to_string(sum.calls), format_duration(sum.transfer_ns), format_duration(sum.waiting_ns),
                     sum.bytes > 0 ? format_rate(sum.bytes_per_second(), "B/s") : "-"}});
  }
  return html::table("Collectives", {"", "Calls", "Transfer", "Waiting", "Bus"}, rows, job.collectives.size(), true);
}

}  // namespace

std::string job_page(const Job& job, size_t most_rows, const Progress& progress) {
  const std::vector<JobFinding> findings = list_job_findings(job, progress);
  std::string body = html::figures(job_figures(job, findings));
  if (!findings.empty()) body += "<h2>Findings</h2>\n";
  for (const JobFinding& finding : std::span(findings).first(std::min(findings.size(), most_rows))) {
    body += html::card({finding.severity == Severity::Note ? "" : std::string(name_of(finding.severity)),
                        finding.title,
                        finding.at_stake_ns > 0 ? format_duration(finding.at_stake_ns) + " at stake" : "",
                        finding.source,
                        {finding.detail, finding.advice}});
  }
  if (findings.size() > most_rows)
    body += html::paragraph(fmt::format("and {} more", findings.size() - most_rows), "muted");
  return html::page(job.path, body + table_of_ranks(job, most_rows) + table_of_collectives(job, most_rows));
}

}  // namespace wg::capture
