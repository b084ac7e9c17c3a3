// `warpglass report` of a job: its findings, its ranks and its collectives.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "app/cli/actions.h"
#include "app/cli/breakdown.h"
#include "app/cli/jobs.h"
#include "capture/analysis/ranks/job_sums.h"
#include "capture/analysis/time/bottleneck_rules.h"
#include "capture/analysis/time/module_tree.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

Json rank_time_json(const RankTime& time) {
  return Json::object({{"wall_ns", time.wall_ns},
                       {"compute_ns", time.compute_ns},
                       {"communication_ns", time.communication_ns},
                       {"exposed_ns", time.exposed_ns},
                       {"idle_ns", time.idle_ns()},
                       {"transfer_ns", time.transfer_ns},
                       {"waiting_ns", time.waiting_ns},
                       {"calls", time.calls},
                       {"last_arrivals", time.last_arrivals}});
}

Json job_finding_json(const Job& job, const JobFinding& finding) {
  const auto text = [](const std::string& words) { return words.empty() ? Json() : Json(words); };
  std::vector<int64_t> blamed;
  blamed.reserve(finding.ranks.size());
  for (const size_t rank : finding.ranks) blamed.push_back(job.ranks[rank].rank);
  return Json::object({{"kind", finding.kind},
                       {"severity", name_of(finding.severity)},
                       {"title", finding.title},
                       {"detail", finding.detail},
                       {"advice", finding.advice},
                       {"actions", actions_json(job, finding)},
                       {"ranks", Json::array(blamed)},
                       {"rank", finding.rank ? Json(job.ranks[*finding.rank].rank) : Json()},
                       {"capture", finding.rank ? Json(job.capture_of(*finding.rank).path) : Json()},
                       {"pass", finding.pass != 0 ? Json(finding.pass) : Json()},
                       {"source", text(finding.source)},
                       {"at_stake_ns", finding.at_stake_ns},
                       {"communicator", text(finding.communicator)},
                       {"sequence", finding.sequence != 0 ? Json(finding.sequence) : Json()},
                       {"function", text(finding.function)}});
}

Json job_json(const Job& job, const std::vector<JobFinding>& findings) {
  std::vector<Json> ranks;
  for (const JobRank& rank : job.ranks) {
    const JobCapture& file = job.captures[rank.capture];
    ranks.push_back(Json::object({{"rank", rank.rank},
                                  {"host", rank.host},
                                  {"capture", file.path},
                                  {"process_id", rank.process},
                                  {"complete", file.is_complete},
                                  {"pass_count", rank.pass_count},
                                  {"clock_offset_ns", file.clock.is_aligned ? Json(file.clock.offset_ns) : Json()},
                                  {"clock_drift", file.clock.is_aligned ? Json(file.clock.drift) : Json()},
                                  {"wall_ns", rank.whole.wall_ns},
                                  {"compute_ns", rank.whole.compute_ns},
                                  {"communication_ns", rank.whole.communication_ns},
                                  {"exposed_ns", rank.whole.exposed_ns},
                                  {"idle_ns", rank.whole.idle_ns()},
                                  {"transfer_ns", rank.whole.transfer_ns},
                                  {"waiting_ns", rank.whole.waiting_ns},
                                  {"calls", rank.whole.calls},
                                  {"last_arrivals", rank.whole.last_arrivals},
                                  {"steady", rank_time_json(rank.steady)}}));
  }
  std::vector<Json> collectives;
  for (const CollectiveSum& sum : job.collectives) {
    collectives.push_back(
        Json::object({{"function", sum.function},
                      {"ranks", sum.ranks},
                      {"bytes", sum.bytes > 0 ? Json(sum.bytes) : Json()},
                      {"calls", sum.calls},
                      {"transfer_ns", sum.transfer_ns},
                      {"waiting_ns", sum.waiting_ns},
                      {"bus_bytes_per_second", sum.bytes > 0 ? Json(sum.bytes_per_second()) : Json()}}));
  }
  const auto straggler = std::ranges::find(findings, "straggler", &JobFinding::kind);
  return Json::object(
      {{"path", job.path},
       {"steady_iterations",
        job.steady.count() > 0 ? Json::object({{"first", job.steady.first}, {"last", job.steady.last}}) : Json()},
       {"joined_calls", job.joined_calls},
       {"straggler", straggler != findings.end() ? job_finding_json(job, *straggler) : Json()},
       {"findings", job_findings_json(job, findings)},
       {"ranks", Json::array(ranks)},
       {"collectives", Json::array(collectives)}});
}

void print_job_heading(const Job& job) {
  std::set<std::string> hosts;
  int64_t passes = 0;
  for (const JobRank& rank : job.ranks) {
    if (!rank.host.empty()) hosts.insert(rank.host);
    passes += rank.pass_count;
  }
  print_line(fmt::format("{} · {}{} · {} · {}", job.path, counted(std::ssize(job.ranks), "rank", "ranks"),
                         hosts.empty() ? "" : " on " + counted(std::ssize(hosts), "host", "hosts"),
                         counted(passes, "pass", "passes"),
                         counted(job.joined_calls, "joined collective", "joined collectives")));
  print_line();
}

void print_more_rows(size_t left_out) {
  if (left_out > 0) print_line(fmt::format("and {} more: `warpglass report --top 0` shows all", left_out));
}

// Where not all fit, those that wait least are shown.
void print_rank_table(const Job& job, const JobReportOptions& options) {
  std::vector<const JobRank*> shown;
  shown.reserve(job.ranks.size());
  for (const JobRank& rank : job.ranks) shown.push_back(&rank);
  if (shown.size() > options.most_rows) {
    std::ranges::stable_sort(shown, {}, [](const JobRank* rank) { return rank->steady.waiting_ns; });
    shown.resize(options.most_rows);
  }
  if (job.steady.count() > 0)
    print_line(fmt::format("The mean of iterations {} to {}:", job.steady.first, job.steady.last));
  std::vector<std::string> headings{">Rank",     ">Time",    ">Compute",   ">Exposed", ">Idle",
                                    ">Transfer", ">Waiting", ">Came last", "Host"};
  if (options.is_by_rank) headings.insert(headings.end(), {">Clock", "Capture"});
  Table table(headings);
  const auto each = [&](int64_t time_ns) {
    return time_ns > 0 ? format_duration(per_iteration_ns(job, time_ns)) : "-";
  };
  for (const JobRank* rank : shown) {
    const RankTime& time = rank->steady;
    const JobCapture& file = job.captures[rank->capture];
    std::vector<std::string> row{std::to_string(rank->rank),
                                 each(time.wall_ns),
                                 each(time.compute_ns),
                                 each(time.exposed_ns),
                                 each(time.idle_ns()),
                                 each(time.transfer_ns),
                                 each(time.waiting_ns),
                                 time.calls > 0 ? fmt::format("{}/{}", time.last_arrivals, time.calls) : "-",
                                 rank->host};
    if (options.is_by_rank) {
      row.push_back(file.clock.is_aligned ? format_time_change(file.clock.offset_ns) : "-");
      row.push_back(std::filesystem::path(file.path).filename());
    }
    table.add(std::move(row));
  }
  table.print();
  print_more_rows(job.ranks.size() - shown.size());
}

void print_collective_table(const Job& job, size_t most_rows) {
  if (job.collectives.empty()) return;
  print_line();
  Table table({">Calls", ">Transfer", ">Waiting", ">Bus rate", ">Size", ">Ranks", "Collective, the mean of a call"});
  const size_t shown = std::min(job.collectives.size(), most_rows);
  for (const CollectiveSum& sum : std::span(job.collectives).first(shown)) {
    const auto calls = static_cast<double>(sum.calls);
    table.add({std::to_string(sum.calls), format_duration(sum.transfer_ns / calls),
               format_duration(sum.waiting_ns / calls),
               sum.bytes_per_second() > 0 ? format_rate(sum.bytes_per_second(), "B/s") : "-",
               sum.bytes > 0 ? format_bytes(sum.bytes) : "-", std::to_string(sum.ranks), sum.function});
  }
  table.print();
  print_more_rows(job.collectives.size() - shown);
}

void report_job_sums(const Job& job, const JobReportOptions& options, const Context& context) {
  const std::vector<RollUp> sums = roll_up_job(job, *options.sums, context.progress);
  const bool is_nested = std::ranges::any_of(sums, [](const RollUp& row) { return !row.levels.empty(); });
  std::vector<ModuleTime> rows;
  if (is_nested) rows = module_tree(sums, options.folds_numbers);
  std::vector<Json> flat;
  double whole_ns = 0;
  for (const RollUp& row : sums) {
    whole_ns += row.total_ns;
    if (!is_nested) rows.push_back({row.name, row.name, 0, row.total_ns, row.total_ns, row.totals});
    flat.push_back(Json::object(
        {{"name", row.name}, {"total_ns", row.total_ns}, {"share", row.share}, {"pass_count", row.totals.passes}}));
  }
  if (context.json) {
    std::vector<Json> tree;
    for (const ModuleTime& row : is_nested ? rows : std::vector<ModuleTime>()) {
      tree.push_back(Json::object({{"path", row.path},
                                   {"name", row.name},
                                   {"depth", row.depth},
                                   {"self_ns", row.self_ns},
                                   {"total_ns", row.total_ns},
                                   {"pass_count", row.totals.passes}}));
    }
    Json::object({{"roll_up", Json::array(flat)}, {"tree", Json::array(tree)}}).print();
    return;
  }
  std::vector<const ModuleTime*> shown;
  shown.reserve(rows.size());
  for (const ModuleTime& row : rows) shown.push_back(&row);
  std::ranges::stable_sort(shown, std::greater{}, &ModuleTime::total_ns);
  shown.resize(std::min(shown.size(), options.most_rows));
  std::ranges::sort(shown);
  Table table({">Total", ">Share", ">Self", ">Passes", "Summed over all ranks"});
  for (const ModuleTime* row : shown) {
    table.add(
        {format_duration(row->total_ns), format_percent(whole_ns > 0 ? row->total_ns / whole_ns : 0),
         row->self_ns > 0 ? format_duration(row->self_ns) : "-", std::to_string(row->totals.passes),
         std::string(2 * row->depth, ' ') + (options.sums == RollUpBy::Kernel ? shortened(row->name) : row->name)});
  }
  table.print();
  print_more_rows(rows.size() - shown.size());
}

}  // namespace

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

double per_iteration_ns(const Job& job, int64_t steady_ns) {
  return static_cast<double>(steady_ns) / static_cast<double>(std::max<int64_t>(job.steady.count(), 1));
}

Json job_findings_json(const Job& job, const std::vector<JobFinding>& findings) {
  std::vector<Json> list;
  list.reserve(findings.size());
  for (const JobFinding& finding : findings) list.push_back(job_finding_json(job, finding));
  return Json::array(list);
}

void print_job_findings(const Job& job, const std::vector<JobFinding>& findings) {
  for (const JobFinding& finding : findings) {
    const bool is_bare = finding.severity == Severity::Note && finding.at_stake_ns > 0;
    print_line((is_bare ? "" : fmt::format("{}: ", name_of(finding.severity))) + finding.title);
    for (const std::string& line : {finding.detail, finding.advice}) {
      if (!line.empty()) print_line("    " + line);
    }
    if (finding.rank && finding.pass != 0)
      print_line(fmt::format("    See pass {} of {}.", finding.pass, job.capture_of(*finding.rank).path));
  }
  if (!findings.empty()) print_line();
}

void report_job(const Job& job, const JobReportOptions& options, const Context& context) {
  const std::vector<JobFinding> findings = list_job_findings(job, context.progress);
  if (context.json) {
    Json::object(
        {{"complete", std::ranges::all_of(job.captures, &JobCapture::is_complete)}, {"job", job_json(job, findings)}})
        .print();
  } else {
    print_job_heading(job);
    print_job_findings(job, findings);
  }
  if (options.sums) return report_job_sums(job, options, context);
  if (context.json) return;
  print_rank_table(job, options);
  if (options.is_by_rank) return;
  print_collective_table(job, options.most_rows);
  print_line(fmt::format("`warpglass report {}` tells where one capture's own time goes.",
                         shell_quoted(job.capture_of(0).path)));
}

void report_job(const std::string& path, const JobReportOptions& options, const Context& context) {
  report_job(analyse_job(path, context.progress), options, context);
}

void report_ranks_of_capture(const std::string& path, const Context& context) {
  const Job job = analyse_job(path, context.progress);
  const std::vector<JobFinding> findings = list_findings_between_ranks(job, context.progress);
  if (context.json) return Json::object({{"job", job_json(job, findings)}}).print();
  print_job_heading(job);
  print_job_findings(job, findings);
  print_rank_table(job, {});
  print_line();
}

}  // namespace wg::cli
