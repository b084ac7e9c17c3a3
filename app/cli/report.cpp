// `warpglass report`: findings, and the time of each group.
#include <algorithm>

#include "app/cli/actions.h"
#include "app/cli/breakdown.h"
#include "app/cli/command.h"
#include "app/cli/jobs.h"
#include "app/cli/output.h"
#include "app/cli/stoppages.h"
#include "capture/analysis/findings.h"
#include "capture/analysis/kinds.h"
#include "capture/analysis/ranks/job.h"
#include "capture/analysis/time/bottlenecks.h"
#include "capture/analysis/time/gaps.h"
#include "capture/export/page.h"
#include "capture/store/paths.h"
#include "engine/base/error.h"
#include "engine/base/gzip.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct ReportFlags {
  std::string path;
  std::string by;  // Empty for the groups where there are steps, or else for the kernels and then the labels.
  int64_t top = 20;
  bool fold = false;
  bool tree = false;
  std::string page_path;
};

std::string rate(double per_second, std::string_view unit) {
  return per_second > 0 ? format_rate(per_second, unit) : "-";
}
Json known(double figure) { return figure > 0 ? Json(figure) : Json(); }
Json id_or_null(Id id) { return id != 0 ? Json(id) : Json(); }

Json with_totals(const Json& object, const Totals& totals) {
  return object.with({{"pass_count", totals.passes},
                      {"disturbed_passes", totals.passes - totals.timed},
                      {"longest_pass", id_or_null(totals.longest_pass)}});
}

double share_of(const Timing& timing, const Totals& totals) {
  return timing.whole.total_ns > 0 ? totals.total_ns / timing.whole.total_ns : 0;
}

// A group may have any number of launches, of which only the slowest are listed.
std::vector<size_t> listed_steps(const Timing& timing, const GroupTiming& row) {
  constexpr size_t kMostLaunches = 100;
  std::vector<size_t> steps = row.steps;
  if (steps.size() <= kMostLaunches) return steps;
  std::ranges::stable_sort(steps, std::greater{}, [&](size_t step) { return timing.steps[step].total_ns; });
  steps.resize(kMostLaunches);
  std::ranges::sort(steps);
  return steps;
}

std::vector<GroupTiming> slowest_first(const Timing& timing) {
  std::vector<GroupTiming> groups = timing.groups;
  std::ranges::stable_sort(groups, std::greater{}, &GroupTiming::share);
  return groups;
}

RollUpBy roll_up_way(const ReportFlags& options) {
  const std::map<std::string_view, RollUpBy> ways{
      {"kernel", RollUpBy::Kernel},
      {"kind", RollUpBy::Kind},
      {"module", RollUpBy::Module},
      {"operator", options.tree ? RollUpBy::NestedOperator : RollUpBy::Operator},
      {"line", options.tree ? RollUpBy::NestedLine : RollUpBy::Line}};
  return ways.at(options.by);
}

Json bottleneck_json(const Reader& reader, const Bottleneck& finding) {
  std::vector<Json> lines;
  lines.reserve(finding.lines.size());
  for (const LineAtStake& line : finding.lines)
    lines.push_back(Json::object({{"source", line.source}, {"at_stake_ns", line.at_stake_ns}}));
  const auto iterations = static_cast<double>(finding.iterations);
  return Json::object({{"kind", finding.kind},
                       {"severity", name_of(Severity::Note)},
                       {"title", finding.title},
                       {"detail", finding.evidence},
                       {"pass", finding.pass},
                       {"slot", Json()},
                       {"at_stake_ns", finding.at_stake_ns},
                       {"at_stake_per_iteration_ns", iterations > 0 ? Json(finding.at_stake_ns / iterations) : Json()},
                       {"advice", finding.advice},
                       {"actions", actions_json(reader, finding)},
                       {"source", finding.lines.empty() ? "" : finding.lines.front().source},
                       {"lines", Json::array(lines)}});
}

Json group_json(const Reader& reader, const Timing& timing, const GroupTiming& row) {
  const capture::Group& group = reader.group(row.group);
  std::vector<Json> nodes;
  for (const Id node : group.nodes) nodes.emplace_back(reader.node(node).name);
  std::vector<Json> passes;
  for (const size_t index : listed_steps(timing, row)) {
    const StepTiming& step = timing.steps[index];
    passes.push_back(Json::object({{"pass", step.pass},
                                   {"step", step.step},
                                   {"kernel", reader.kernel(reader.launch(step.launch).kernel).name},
                                   {"time", to_json(step.time)}}));
  }
  Totals totals;
  for (const size_t index : row.steps) totals.add(timing.by_launch[timing.steps[index].launch - 1]);
  const Json object = Json::object({{"id", group.id},
                                    {"name", group.name},
                                    {"kind", group.kind},
                                    {"module", group.module},
                                    {"pass", row.pass},
                                    {"time", to_json(row.time)},
                                    {"share", row.share},
                                    {"bytes_per_second", known(row.bytes_per_second)},
                                    {"flops_per_second", known(row.flops_per_second)},
                                    {"nodes", Json::array(nodes)},
                                    {"passes", Json::first_of(passes, std::ssize(row.steps))},
                                    {"launch_count", row.steps.size()}});
  return with_totals(object, totals);
}

Json recording_json(const Reader& reader, const Timing& timing) {
  if (timing.has_repeats) return {};
  const auto figures = [](const Json& object, const Totals& totals) {
    return with_totals(object.with({{"total_ns", totals.timed > 0 ? Json(totals.total_ns) : Json()}}), totals);
  };
  std::vector<Json> kernels;
  for (const Bundle& kernel : bundle_launches(reader, timing.by_launch, BundleBy::Kernel, SIZE_MAX)) {
    kernels.push_back(figures(
        Json::object({{"name", name_of(reader, kernel, BundleBy::Kernel)}, {"share", share_of(timing, kernel.totals)}}),
        kernel.totals));
  }
  const double busy_ns = timing.whole.timed > 0 ? find_gaps(reader, timing.typical_run).busy_ns : 0;
  return figures(Json::object({{"span_ns", timing.timed.median_ns}, {"busy_ns", known(busy_ns)}}), timing.whole)
      .with({{"kernels", Json::array(kernels)}});
}

void print_json(const Reader& reader, const Timing& timing, const std::vector<Bottleneck>& bottlenecks,
                const ReportFlags& options, const Progress& progress) {
  std::vector<Json> findings;
  for (const Finding& finding : list_findings(reader, timing)) {
    findings.push_back(Json::object({{"kind", finding.kind},
                                     {"severity", name_of(finding.severity)},
                                     {"title", finding.title},
                                     {"detail", finding.detail},
                                     {"pass", id_or_null(finding.pass)},
                                     {"slot", finding.slot ? Json(*finding.slot) : Json()},
                                     {"actions", actions_json(reader, finding)}}));
  }
  for (const Bottleneck& finding : bottlenecks) findings.push_back(bottleneck_json(reader, finding));
  std::vector<Json> groups;
  for (const GroupTiming& row : slowest_first(timing)) groups.push_back(group_json(reader, timing, row));
  std::vector<std::pair<std::string, Json>> members{
      {"info", Json::object({reader.info().begin(), reader.info().end()})},
      {"complete", reader.complete()},
      {"latency", to_json(timing.uninstrumented)},
      {"timed", to_json(timing.timed)},
      {"disturbance", timing.disturbance ? Json(*timing.disturbance) : Json()},
      {"total_ns", timing.total_ns},
      {"stoppages", stoppages_json(reader, find_stoppages(reader))},
      {"findings", Json::array(findings)},
      {"groups", Json::array(groups)}};
  members.emplace_back("recording", recording_json(reader, timing));
  Json report = Json::object(members);
  if (options.by == "iteration") {
    report = report.with(iterations_json(reader, timing, progress));
  } else if (!options.by.empty() && options.by != "group") {
    report = report.with(roll_up_json(reader, timing, roll_up_way(options), {.folds_numbers = options.fold}, progress));
  }
  report.print();
}

void print_summary(const Reader& reader, const Timing& timing) {
  std::vector<std::string> parts{reader.path()};
  for (const char* key : {"model", "program", "trace", "host", "device", "api", "precision", "weights"}) {
    if (std::string value = reader.info(key); !value.empty()) parts.push_back(std::move(value));
  }
  const int64_t passes = timing.typical_run != 0 ? reader.run(timing.typical_run).pass_count : 0;
  parts.push_back(fmt::format("{} in {}", counted(passes, "pass", "passes"),
                              counted(std::ssize(timing.groups), "group", "groups")));
  print_line(join(parts, " · "));
  print_line();
  print_stoppages(find_stoppages(reader));
  for (const Finding& finding : list_findings(reader, timing)) {
    if (finding.kind == "slow_group") continue;  // The table shows them.
    if (is_stoppage_kind(finding.kind)) continue;
    const char* note = finding.kind == "notice" ? "note: " : "";
    print_line(fmt::format("{}{}{}{}",
                           finding.severity == Severity::Note ? note : fmt::format("{}: ", name_of(finding.severity)),
                           finding.title, finding.detail.empty() ? "" : ". ", finding.detail));
  }
}

void print_bottlenecks(const std::vector<Bottleneck>& bottlenecks) {
  if (bottlenecks.empty()) return;
  print_line(fmt::format("{:>8}  What limits the speed", "At stake"));
  for (const Bottleneck& finding : bottlenecks) {
    print_line(fmt::format("{:>8}  {} (pass {})", finding.at_stake_ns > 0 ? format_duration(finding.at_stake_ns) : "-",
                           finding.title, finding.pass));
    for (const std::string& line : {describe_stake(finding), finding.evidence, finding.advice}) {
      if (!line.empty()) print_line(fmt::format("{:12}{}", "", line));
    }
  }
  print_line();
}

// Each of the next two returns how many rows it left out.
size_t print_groups(const Reader& reader, const Timing& timing, size_t top) {
  Table table({">Pass", ">Median", ">Spread", ">Share", ">Memory", ">Arithmetic", "Kind", "Group"});
  std::vector<GroupTiming> rows = slowest_first(timing);
  rows.resize(std::min(rows.size(), top));
  for (const GroupTiming& row : rows) {
    const capture::Group& group = reader.group(row.group);
    std::string passes = std::to_string(row.pass);
    if (row.steps.size() > 1)
      passes += row.steps.size() == 2 ? fmt::format(",{}", timing.steps[row.steps[1]].pass) : ",…";
    table.add({passes, row.time.count > 0 ? format_duration(row.time.median_ns) : "-",
               row.time.count > 1 ? format_duration(row.time.spread_ns) : "-", format_percent(row.share),
               rate(row.bytes_per_second, "B/s"), rate(row.flops_per_second, "FLOP/s"), group.kind, group.name});
  }
  table.print();
  return timing.groups.size() - rows.size();
}

size_t print_bundles(const Reader& reader, const Timing& timing, const std::vector<Bundle>& rows, BundleBy by,
                     const char* heading) {
  Table table({">Pass", ">Passes", ">Time", ">Share", ">Mean", ">Longest", heading});
  for (const Bundle& row : rows) {
    if (row.folded > 0) break;
    const Totals& totals = row.totals;
    const auto if_timed = [&](const std::string& text) { return totals.timed > 0 ? text : "-"; };
    table.add({std::to_string(totals.telling_pass()), std::to_string(totals.passes),
               totals.timed > 0 ? format_duration(totals.total_ns) : "disturbed",
               if_timed(format_percent(share_of(timing, totals))), if_timed(format_duration(totals.mean_ns())),
               if_timed(format_duration(static_cast<double>(totals.longest_ns))), name_of(reader, row, by)});
  }
  table.print();
  return rows.empty() ? 0 : rows.back().folded;
}

size_t print_rows(const Reader& reader, const Timing& timing, const ReportFlags& options, size_t top,
                  const Progress& progress) {
  const std::string& by = options.by;
  if (by == "iteration") return print_iterations(reader, timing, top, progress);
  const bool has_only_sums =
      by == "kernel" && (timing.whole.timed == 0 || find_iterations(reader, progress).all.empty());
  if (reader.tensors().empty() && !timing.has_repeats && (by.empty() || by == "group" || has_only_sums)) {
    const BundleBy kind = by == "group" ? BundleBy::Group : BundleBy::Kernel;
    return print_bundles(reader, timing, bundle_launches(reader, timing.by_launch, kind, top), kind,
                         by == "group" ? "Group" : "Kernel");
  }
  if (by.empty() || by == "group") return print_groups(reader, timing, top);
  return print_roll_up(reader, timing, roll_up_way(options), {top, options.fold}, progress);
}

void print_rest(size_t left_out) {
  if (left_out > 0) print_line(fmt::format("and {} more: `warpglass report --top 0` shows all", left_out));
}

// They have a table of their own, since one label often covers every kernel that matters.
void print_labels(const Reader& reader, const Timing& timing, size_t top) {
  std::vector<Id> labelled;
  for (Id launch = 1; launch <= std::ssize(timing.by_launch); ++launch) {
    const Id group = reader.launch(launch).group;
    if (group != 0 && reader.group(group).kind == "label") labelled.push_back(launch);
  }
  const std::vector<Bundle> rows = bundle_launches(reader, timing.by_launch, labelled, BundleBy::Group, top);
  if (rows.empty()) return;
  print_line();
  print_rest(print_bundles(reader, timing, rows, BundleBy::Group, "Label"));
}

void write_page(const ReportFlags& options, const Context& context) {
  if (!options.by.empty())
    throw bad_input("the page has a table for each way of summing, so --by does not go with --html");
  if (options.page_path == "-" && context.json) throw bad_input("--html - and --json cannot share standard output");
  if (is_capture_file(options.page_path))
    throw bad_input("{} is a capture, so it is never replaced; choose another name for --html", options.page_path);
  GzipWriter file(options.page_path);
  const size_t top = options.top == 0 ? SIZE_MAX : options.top;
  const std::string page = is_folder(options.path)
                               ? job_page(analyse_job(options.path, context.progress), top, context.progress)
                               : report_page(Reader(options.path), top, context.progress);
  clear_progress();
  file.write(page);
  file.finish();
  if (options.page_path != "-" && !context.json) print_line("Wrote " + options.page_path);
}

JobReportOptions job_options_of(const ReportFlags& options) {
  if (options.by == "group" || options.by == "kind" || options.by == "iteration")
    throw bad_input("--by {} is for one capture; a job takes --by rank, module, operator, line or kernel", options.by);
  const bool has_sums = !options.by.empty() && options.by != "rank";
  return {.most_rows = options.top == 0 ? SIZE_MAX : static_cast<size_t>(options.top),
          .is_by_rank = options.by == "rank",
          .sums = has_sums ? std::optional(roll_up_way(options)) : std::nullopt,
          .folds_numbers = options.fold};
}

void report(const ReportFlags& options, const Context& context) {
  if (options.top < 0) throw bad_input("--top takes a number of rows, or 0 for all");
  if (options.fold && options.by != "module") throw bad_input("--fold goes with --by module");
  if (options.tree && options.by != "module" && options.by != "operator" && options.by != "line")
    throw bad_input("--tree goes with --by module, operator or line");
  if (!options.page_path.empty()) {
    write_page(options, context);
    if (!context.json) return;
  }
  if (is_folder(options.path) || options.by == "rank")
    return report_job(options.path, job_options_of(options), context);
  const Reader reader(options.path);
  if (options.by == "kind" && !has_kinds(reader))
    throw bad_input("the groups of this capture have no kinds; use --by operator, --by group or --by kernel");
  if (options.by.empty() && has_several_ranks(reader)) report_ranks_of_capture(options.path, context);
  const Timing timing = analyse_timing(reader, context.progress);
  const std::vector<Bottleneck> bottlenecks = list_bottlenecks(reader, timing, context.progress);
  if (context.json) {
    print_json(reader, timing, bottlenecks, options, context.progress);
    return;
  }
  print_summary(reader, timing);
  const bool has_only_values = timing.whole.timed == 0 && !reader.tensors().empty();
  if (timing.steps.empty() || has_only_values) return;
  print_line();
  print_bottlenecks(bottlenecks);
  const size_t top = options.top == 0 ? SIZE_MAX : static_cast<size_t>(options.top);
  print_rest(print_rows(reader, timing, options, top, context.progress));
  if (options.by.empty()) print_labels(reader, timing, top);
  if (options.by.empty() && reader.tensors().empty() && reader.has_scopes(ScopeKind::Operator))
    print_line("--by module, operator, line or iteration gives the time in your program's own terms.");
}

}  // namespace

void print_report(const std::string& path, const Context& context) { report({.path = path}, context); }

void add_report_command(Commands& commands) {
  const auto options = std::make_shared<ReportFlags>();
  Command& command = commands.add("report", "Show where a capture's time went");
  command.required("FILE", options->path, "The capture, or a job's folder");
  command.choice("--by", options->by, {"group", "kernel", "kind", "module", "operator", "line", "iteration", "rank"},
                 "What a row stands for");
  command.flag("--fold", options->fold, "With --by module, sum layers.0, layers.1 and so on in one row");
  command.flag("--tree", options->tree,
               "With --by operator or line, nest each in those that call it, with self and total time");
  command.option("--top", options->top, "Rows in the table; 0 for all (default 20)");
  command.option("--html", options->page_path,
                 "Write the report to this file as one page of HTML; - for standard output");
  command.action([options](const Context& context) {
    report(*options, context);
    return 0;
  });
}

}  // namespace wg::cli
