// warpglass diff: compares two captures, and serves as a gate in CI.
#include "capture/analysis/diff/diff.h"

#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "app/cli/diff_values.h"
#include "app/cli/jobs.h"
#include "capture/analysis/diff/peaks.h"
#include "capture/store/job_folder.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct DiffFlags {
  Both<std::string> paths;
  std::vector<std::string> slower_than;
  std::vector<std::string> tolerance;
  std::vector<std::string> peak_over;
  std::string by;
  bool all = false;
};

Json gates_json(const Gates& gates) {
  std::vector<Json> outcomes;
  for (const auto& [flag, gate] : gates)
    outcomes.push_back(Json::object({{"gate", flag}, {"outcome", name_of(gate.outcome)}, {"reason", gate.reason}}));
  return Json::array(outcomes);
}

void print_gates(const Gates& gates) {
  if (!gates.empty()) print_line();
  for (const auto& [flag, gate] : gates) print_line(fmt::format("{} {}: {}", flag, name_of(gate.outcome), gate.reason));
}

Json time_change_json(const TimeChange& change) {
  return Json::object({{"verdict", name_of(change.verdict)},
                       {"a_ns", change.time_ns[kA]},
                       {"b_ns", change.time_ns[kB]},
                       {"change_ns", change.change_ns()},
                       {"change_percent", 100 * change.change()},
                       {"noise_ns", change.noise_ns}});
}

Json peaks_json(const PeakDiff& peaks) {
  const auto rows = [](const std::vector<ShareChange>& changes) {
    constexpr size_t kMostRows = 100;
    std::vector<Json> list;
    for (const ShareChange& one : std::span(changes).first(std::min(changes.size(), kMostRows)))
      list.push_back(Json::object({{"name", one.name}, {"a_bytes", one.bytes[kA]}, {"b_bytes", one.bytes[kB]}}));
    return Json::array(list);
  };
  return Json::object({{"a_peak_bytes", peaks.peak_bytes[kA]},
                       {"b_peak_bytes", peaks.peak_bytes[kB]},
                       {"a_outside_bytes", peaks.outside_bytes[kA]},
                       {"b_outside_bytes", peaks.outside_bytes[kB]},
                       {"kinds", rows(peaks.kinds)},
                       {"modules", rows(peaks.modules)},
                       {"module_count", peaks.modules.size()}});
}

void print_json(const Readers& readers, const Diff& diff, const std::optional<PeakDiff>& peaks, const Gates& gates) {
  const auto about = [](const Reader& reader) {
    return Json::object({{"path", reader.path()}, {"device", reader.info("device")}, {"api", reader.info("api")}});
  };
  std::vector<Json> groups;
  for (const size_t i : diff.time.ranking) {
    const Match& match = diff.alignment.matches[i];
    const std::optional<ValueError>& error = diff.values.by_match[i];
    groups.push_back(time_change_json(diff.time.matches[i])
                         .with({{"name", match.name},
                                {"share", diff.time.matches[i].share},
                                {"a_passes", match.passes[kA]},
                                {"b_passes", match.passes[kB]},
                                {"added", match.added()},
                                {"removed", match.removed()},
                                {"code", name_of(diff.code[i])},
                                {"error", error ? error_json(error->error) : Json()}}));
  }
  Json::object({{"a", about(*readers[kA])},
                {"b", about(*readers[kB])},
                {"aligned_by", diff.alignment.by_node ? "node" : (diff.alignment.by_scope ? "scope" : "name")},
                {"time", time_change_json(diff.time.whole)
                             .with({{"of", diff.time.is_latency ? "latency" : "passes"},
                                    {"per_iteration", diff.alignment.is_per_iteration}})},
                {"iteration", diff.time.iteration ? time_change_json(*diff.time.iteration) : Json()},
                {"groups", Json::array(groups)},
                {"values", values_json(diff.values)},
                {"memory", peaks ? peaks_json(*peaks) : Json()},
                {"notes", Json::array(summarise(readers, diff).notes)},
                {"gates", gates_json(gates)}})
      .print();
}

void print_matches(const Diff& diff, bool all) {
  constexpr size_t kMostRows = 20;
  Table table({">A", ">B", ">change", ">", ">noise", "time", ">passes", "code", "name"});
  size_t count = 0;
  for (const size_t i : diff.time.ranking) {
    const Match& match = diff.alignment.matches[i];
    const TimeChange& time = diff.time.matches[i];
    const bool same_passes = match.added() + match.removed() == 0;
    const bool new_code = diff.code[i] == CodeVerdict::Changed;
    if (!all && !time.is_significant() && same_passes && !new_code) continue;
    if (++count > kMostRows && !all) continue;
    const auto duration = [&](size_t side) {
      return time.time_ns[side] > 0 ? format_duration(time.time_ns[side]) : "-";
    };
    const bool is_judged = match.is_shared() && time.verdict != TimeVerdict::Unknown;
    const bool has_time = time.time_ns[kA] > 0 || time.time_ns[kB] > 0;
    table.add({duration(kA), duration(kB), has_time ? format_time_change(time.change_ns()) : "-",
               format_change(time.change()), is_judged ? format_duration(time.noise_ns) : "-",
               std::string(name_of(time.verdict)), format_passes(match), new_code ? "changed" : "", match.name});
  }
  if (count == 0) return;
  print_line();
  table.print();
  if (!all) print_rest(count, kMostRows);
}

void print_text(const Readers& readers, const Diff& diff, const std::optional<PeakDiff>& peaks, const Gates& gates,
                bool all) {
  const DiffSummary summary = summarise(readers, diff);
  Table heading({"", ""});
  for (const size_t side : {kA, kB}) {
    const std::string origin = describe_origin(*readers[side]);
    heading.add({side == kA ? "A" : "B", readers[side]->path() + (origin.empty() ? "" : "  (" + origin + ")")});
  }
  heading.add({"time", summary.time});
  heading.add({"passes", summary.passes});
  heading.add({"code", summary.code});
  heading.add({"values", summary.values});
  if (peaks) heading.add({"memory", summarise(*peaks)});
  for (const std::string& note : summary.notes) heading.add({"note", note});
  heading.print();
  print_matches(diff, all);
  print_errors(diff.values, all);
  print_gates(gates);
}

int run_diff(const DiffFlags& flags, const Context& context) {
  const std::optional<double> percent = parse_limit("--slower-than", flags.slower_than, "%");
  const std::optional<double> tolerance = parse_limit("--tolerance", flags.tolerance, "");
  const std::optional<double> growth = parse_limit("--peak-over", flags.peak_over, "%");
  const bool has_job = std::ranges::any_of(flags.paths, is_job_folder);
  if (!has_job && has_reference(flags.paths)) {
    if (growth) throw bad_input("--peak-over needs two captures, and reference outputs have no memory");
    if (percent) throw bad_input("--slower-than needs two captures, and reference outputs have no times");
    return diff_with_reference(flags.paths, tolerance, flags.all, context);
  }
  const std::map<std::string_view, AlignBy> ways{{"", AlignBy::Best},
                                                 {"kernel", AlignBy::Kernel},
                                                 {"module", AlignBy::Module},
                                                 {"operator", AlignBy::Operator},
                                                 {"line", AlignBy::Line}};
  std::optional<PeakDiff> peaks;
  const auto compare = [&](const Readers& readers) {
    JudgedDiff judged{diff_captures(readers, tolerance, context.progress, ways.at(flags.by))};
    peaks = diff_peaks(readers, context.progress);
    if (percent) judged.gates.emplace_back("--slower-than", time_gate(readers, judged.diff, *percent));
    if (tolerance) judged.gates.emplace_back("--tolerance", value_gate(readers, judged.diff));
    if (growth) judged.gates.emplace_back("--peak-over", memory_gate(readers, peaks, *growth));
    return judged;
  };
  Gates gates;
  if (has_job) {
    gates = diff_jobs(flags.paths, compare, flags.all, context);
    context.json ? Json::object({{"gates", gates_json(gates)}}).print() : print_gates(gates);
  } else {
    const Reader a(flags.paths[kA]);
    const Reader b(flags.paths[kB]);
    const Readers readers{&a, &b};
    const JudgedDiff judged = compare(readers);
    gates = judged.gates;
    context.json ? print_json(readers, judged.diff, peaks, gates)
                 : print_text(readers, judged.diff, peaks, gates, flags.all);
  }

  if (std::ranges::any_of(gates, [](const auto& one) { return one.second.outcome == Gate::Outcome::Failed; })) return 1;
  for (const auto& [flag, gate] : gates) {
    if (gate.outcome == Gate::Outcome::Unjudged)
      throw bad_input("the captures hold too little to judge {}: {}", flag, gate.reason);
  }
  return 0;
}

}  // namespace

void add_diff_command(Commands& commands) {
  const auto flags = std::make_shared<DiffFlags>();
  Command& command = commands.add("diff", "Compare two captures: time, passes, code, values and memory");
  command.required("A", flags->paths[kA], "The baseline: a capture, or a job's folder");
  command.required("B", flags->paths[kB],
                   "The capture to judge against it; or reference outputs, as an .npz or a folder of .npy files");
  command.option("--slower-than", flags->slower_than,
                 "Exit with 1 if B, or a group that matters, is slower by more than this percentage and the noise");
  command.option("--tolerance", flags->tolerance, "Exit with 1 if a tensor's relative L2 error exceeds this");
  command.option("--peak-over", flags->peak_over,
                 "Exit with 1 if B's peak of device memory is over A's by more than this percentage");
  command.choice("--by", flags->by, {"kernel", "module", "operator", "line"},
                 "What a row stands for, in place of the best alignment");
  command.flag("--all", flags->all, "List every group, and every tensor that differs");
  command.action([flags](const Context& context) { return run_diff(*flags, context); });
}

}  // namespace wg::cli
