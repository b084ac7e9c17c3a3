#include "capture/analysis/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <span>

#include "capture/analysis/memory/memory_words.h"
#include "capture/analysis/stoppages.h"
#include "capture/analysis/time/device.h"
#include "capture/analysis/time/gaps.h"
#include "capture/analysis/time/roll_up.h"
#include "capture/analysis/values/fault_list.h"
#include "capture/analysis/values/faults.h"
#include "capture/store/counters.h"
#include "capture/store/paths.h"
#include "capture/store/snapshot_passes.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

constexpr size_t kListed = 3;

std::string percent(double share) { return fmt::format("{:.0f}%", share * 100); }

void add_stoppages(const Reader& reader, std::vector<Finding>& findings) {
  constexpr size_t kMostFronts = 8;
  for (const Stoppage& stoppage : find_stoppages(reader)) {
    std::vector<std::string> lines;
    for (const FrontLaunch& front : std::span(stoppage.fronts).first(std::min(stoppage.fronts.size(), kMostFronts)))
      lines.push_back(describe(front));
    lines.push_back(stoppage.detail + (stoppage.detail.empty() || stoppage.advice.empty() ? "" : " ") +
                    stoppage.advice);
    std::erase(lines, "");
    const Id pass = stoppage.fronts.empty() ? 0 : stoppage.fronts.front().launch.pass;
    findings.push_back({.kind = stoppage.kind,
                        .severity = stoppage.severity,
                        .title = stoppage.title,
                        .detail = join(lines, "\n"),
                        .pass = pass,
                        .group = pass != 0 ? reader.launch(reader.pass(pass).launch).group : 0});
  }
}

void add_faults(const Reader& reader, std::vector<Finding>& findings) {
  const std::vector<Fault> faults = list_faults(reader).faults;
  for (const Severity severity : {Severity::Fault, Severity::Warning}) {
    size_t seen = 0;
    for (const Fault& fault : faults) {
      if (fault.severity != severity || ++seen > kListed) continue;
      const std::string operands = fault.operands.empty() ? "" : fmt::format(" There, {}.", format_operands(fault));
      findings.push_back({.kind = fault.kind,
                          .severity = severity,
                          .title = headline(reader, fault),
                          .detail = fault.detail + operands + (fault.advice.empty() ? "" : " " + fault.advice),
                          .pass = fault.pass,
                          .group = reader.launch(reader.pass(fault.pass).launch).group,
                          .slot = fault.slot,
                          .moment = fault.moment,
                          .element = fault.element});
    }
    if (seen <= kListed) continue;
    findings.push_back(
        {.kind = "more_faults",
         .severity = severity,
         .title = fmt::format("{} more {}{}", seen - kListed, name_of(severity), seen == kListed + 1 ? "" : "s"),
         .detail = "`warpglass check` lists them all."});
  }
  if (reader.info("examined") == "reference" && std::ranges::count(faults, Severity::Fault, &Fault::severity) == 0) {
    const std::vector<Comparison> all = reader.comparisons();
    const auto last = std::find_if(all.rbegin(), all.rend(),
                                   [](const Comparison& one) { return !std::isnan(one.accumulated_error); });
    if (last == all.rend()) return;
    findings.push_back(
        {.kind = "checked",
         .title = "Every group matches the reference",
         .detail = fmt::format("The accumulated error at the last of them is {:.1e}.", last->accumulated_error),
         .pass = last->pass,
         .group = reader.launch(reader.pass(last->pass).launch).group,
         .slot = last->slot});
  }
}

void add_latency(const Timing& timing, std::vector<Finding>& findings) {
  const bool is_uninstrumented = timing.uninstrumented.count > 0;
  const Distribution& runs = is_uninstrumented ? timing.uninstrumented : timing.timed;
  if (runs.count == 0) return;
  const std::string_view how = is_uninstrumented ? "with no instrumentation" : "with each pass timed";
  findings.push_back({.kind = "latency",
                      .title = fmt::format("One run takes {}", format_duration(runs.median_ns)),
                      .detail = runs.count == 1
                                    ? fmt::format("A single run {}.", how)
                                    : fmt::format("The median of {} runs {}; the middle half lies within {}.",
                                                  runs.count, how, format_duration(runs.spread_ns))});
  if (!timing.disturbance) return;
  constexpr double kHeavyDisturbance = 0.25;
  const double disturbance = *timing.disturbance;
  const bool heavy = std::abs(disturbance) > kHeavyDisturbance;
  constexpr double kClearExcess = 1.1;
  std::string remark = heavy ? " Read the times of short passes as rough." : "";
  if (disturbance > 0 && timing.steps.size() > 1 && timing.total_ns > kClearExcess * timing.uninstrumented.median_ns)
    remark = " Timed passes run one at a time, while independent ones may otherwise overlap." + remark;
  findings.push_back({.kind = "disturbance",
                      .severity = heavy ? Severity::Warning : Severity::Note,
                      .title = fmt::format("With each pass timed, a run is {} {}", percent(std::abs(disturbance)),
                                           disturbance < 0 ? "faster" : "slower"),
                      .detail = fmt::format("{} against {}.{}", format_duration(timing.timed.median_ns),
                                            format_duration(timing.uninstrumented.median_ns), remark)});
}

void add_breakdown(const Reader& reader, const Timing& timing, std::vector<Finding>& findings) {
  if (timing.total_ns <= 0) return;
  const std::vector<RollUp> kinds = roll_up(reader, timing, RollUpBy::Kind);
  if (kinds.size() > 1) {
    std::vector<std::string> parts;
    for (size_t i = 1; i < std::min(kinds.size(), kListed + 1); ++i)
      parts.push_back(kinds[i].name + " " + percent(kinds[i].share));
    const StepTiming& slowest =
        timing.steps[std::ranges::max(kinds.front().steps, {}, [&](size_t i) { return timing.steps[i].total_ns; })];
    findings.push_back(
        {.kind = "breakdown",
         .title = fmt::format("{} of the time goes to {} groups", percent(kinds.front().share), kinds.front().name),
         .detail = fmt::format("Then {}.", join(parts, ", ")),
         .pass = slowest.pass,
         .group = slowest.group});
  }
  std::vector<const GroupTiming*> groups;
  groups.reserve(timing.groups.size());
  for (const GroupTiming& group : timing.groups) groups.push_back(&group);
  std::ranges::stable_sort(groups, std::greater{}, &GroupTiming::share);
  groups.resize(std::min(groups.size(), kListed));
  for (const GroupTiming* group : groups) {
    std::vector<std::string> parts{percent(group->share) + " of the time"};
    if (group->bytes_per_second > 0) parts.push_back(format_rate(group->bytes_per_second, "B/s"));
    if (group->flops_per_second > 0) parts.push_back(format_rate(group->flops_per_second, "FLOP/s"));
    findings.push_back(
        {.kind = "slow_group",
         .title = fmt::format("{} takes {}", reader.group(group->group).name, format_duration(group->time.median_ns)),
         .detail = join(parts, ", ") + ".",
         .pass = group->pass,
         .group = group->group});
  }
}

void add_gpu_time(const Reader& reader, const Timing& timing, std::vector<Finding>& findings) {
  const Totals& whole = timing.whole;
  if (whole.timed == 0) return;
  const double busy_ns = find_gaps(reader, timing.typical_run).busy_ns;
  const std::string busy = format_duration(busy_ns);
  const std::string sum = format_duration(whole.total_ns);
  const auto span_ns = static_cast<double>(reader.run(timing.typical_run).duration_ns);
  findings.push_back(
      {.kind = "gpu_time",
       .title = fmt::format("{} took {} {}", counted(whole.timed, "pass", "passes"), busy,
                            has_only_spans(reader) ? "in all" : "of GPU time"),
       .detail = fmt::format("The span from the first pass to the last is {}.{}", format_duration(span_ns),
                             sum == busy ? "" : " Passes overlap, so their own times add up to " + sum + ".")});
  const std::vector<Bundle> kernels = bundle_launches(reader, timing.by_launch, BundleBy::Kernel, 1);
  if (kernels.size() < 2 || whole.total_ns <= 0) return;
  const Launch& launch = reader.launch(kernels.front().launches.front());
  const Totals& slowest = kernels.front().totals;
  findings.push_back(
      {.kind = "breakdown",
       .title = fmt::format("{} of it goes to {}", percent(slowest.total_ns / whole.total_ns), launch.name),
       .detail = fmt::format("Its longest pass is {}, at {}.", slowest.longest_pass,
                             format_duration(static_cast<double>(slowest.longest_ns))),
       .pass = slowest.longest_pass,
       .group = reader.launch(reader.pass(slowest.longest_pass).launch).group});
}

void add_disturbed(const Reader& reader, const Timing& timing, std::vector<Finding>& findings) {
  const Totals& whole = timing.whole;
  if (whole.timed == whole.passes) return;
  const std::vector<Id> with_values = passes_with_snapshots(reader);
  const std::vector<CountedPass> with_counters = read_counters(reader);
  if (with_values.empty() && with_counters.empty()) return;
  std::vector<std::string> sentences;
  if (!with_values.empty())
    sentences.push_back(fmt::format("Snapshots were taken of {}.", counted(std::ssize(with_values), "pass", "passes")));
  sentences.push_back(with_counters.empty()
                          ? (reader.tensors().empty() ? "For times, record again without --buffers."
                                                      : "For times, run again without --runs 0.")
                          : fmt::format("Counters were read for {}; the roofline has their own times.",
                                        counted(std::ssize(with_counters), "pass", "passes")));
  const Id first = with_values.empty() ? with_counters.front().pass : with_values.front();
  findings.push_back({.kind = "disturbed",
                      .title = whole.timed == 0
                                   ? "Every time is disturbed, and enters no figure"
                                   : fmt::format("The times of {} of {} passes are disturbed, and enter no figure",
                                                 whole.passes - whole.timed, whole.passes),
                      .detail = join(sentences, " "),
                      .pass = first,
                      .group = reader.launch(reader.pass(first).launch).group});
}

void add_several_devices(const Reader& reader, std::vector<Finding>& findings) {
  std::set<Id> devices;
  for (const Queue& queue : reader.queues()) {
    if (!queue.is_host && queue.device != 0) devices.insert(queue.device);
  }
  if (devices.size() < 2) return;
  std::set<Id> processes;
  for (const Id device : devices) processes.insert(reader.devices()[device - 1].process);
  std::vector<std::string> sentences;
  if (processes.size() > 1) sentences.emplace_back("Iterations are those of the process with the most passes.");
  sentences.emplace_back(
      "Time counts as idle only while no device works, so one may idle more. The timeline shows each.");
  findings.push_back({.kind = "several_devices",
                      .title = processes.size() > 1 ? fmt::format("{} processes use devices", processes.size())
                                                    : fmt::format("The program uses {} devices", devices.size()),
                      .detail = join(sentences, " ")});
}

void add_random_inputs(const Reader& reader, std::vector<Finding>& findings) {
  const std::string seed = reader.info("input_seed");
  if (seed.empty()) return;
  findings.push_back({.kind = "random_inputs",
                      .title = "The inputs were random",
                      .detail = fmt::format("They come from the seed {}. For values and faults that are true of your "
                                            "data, give --input or --inputs.",
                                            seed)});
}

void add_exit_status(const Reader& reader, std::vector<Finding>& findings) {
  const std::string status = reader.info("exit_status");
  if (status.empty() || status == "0") return;
  findings.push_back(
      {.kind = "exit_status", .severity = Severity::Warning, .title = "The program ended with status " + status});
}

std::string title_of(const Loss& loss) {
  static const std::map<std::string, std::string> titles{{"allocations", "Allocations are missing"},
                                                         {"budget", "Values were kept only as statistics"},
                                                         {"counters", "Counters are missing"},
                                                         {"dropped", "Records were dropped"},
                                                         {"impossible_time", "Impossible times"},
                                                         {"in_flight", "Work had not finished"},
                                                         {"labels", "Labels were left out"},
                                                         {"malformed", "Malformed records"},
                                                         {"mended", "Invalid JSON was repaired"},
                                                         {"no_times", "Events without times were left out"},
                                                         {"outlived", "Processes outlived the recording"},
                                                         {"recorder", "The recorder had errors"},
                                                         {"recording", "Recording stopped early"},
                                                         {"samples", "Stall samples are missing"},
                                                         {"scopes", "Scopes were left out"},
                                                         {"source", "Source files were not kept"},
                                                         {"spool", "A process's records are missing"},
                                                         {"stopped", "Recording stopped early"},
                                                         {"trace", "The trace was read only in part"},
                                                         {"trace_events", "Events of the trace were left out"},
                                                         {"trace_links", "Kernels have no operator"},
                                                         {"unexamined", "Values were not checked"},
                                                         {"unread", "Values or counters could not be read"},
                                                         {"unrecorded", "Work was not recorded"},
                                                         {"untimed", "Passes have no times"}};
  const auto found = titles.find(loss.kind);
  return found != titles.end() ? found->second : "Not captured: " + loss.kind;
}

// A program that has been recorded to its end with no passes says why in its last notice.
bool last_notice_says_why(const Reader& reader) {
  return typical_run(reader) == 0 && !reader.notices().empty() && !reader.info("exit_status").empty();
}

}  // namespace

std::string why_no_passes(const Reader& reader) {
  if (reader.complete() && reader.notices().empty() && count_allocations(reader) > 0)
    return "It holds only allocations.";
  if (!last_notice_says_why(reader))
    return reader.complete() ? "The program ran no kernels." : "It ended before the first one.";
  std::string sentence = reader.notices().back() + ".";
  sentence[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(sentence[0])));
  return sentence;
}

std::vector<Finding> list_findings(const Reader& reader, const Timing& timing) {
  std::vector<Finding> findings = list_memory_findings(reader);
  add_stoppages(reader, findings);
  if (const std::optional<std::string> partial = later_partial(reader.path())) {
    findings.push_back(
        {.kind = "later_run",
         .severity = Severity::Warning,
         .title = "This is not the latest run",
         .detail = fmt::format("A later one has failed or is still going. Its capture is {}.", *partial)});
  }
  if (!reader.complete()) {
    findings.push_back({.kind = "incomplete",
                        .severity = Severity::Warning,
                        .title = "This capture is incomplete",
                        .detail = "Its run was stopped, failed or is still going. What it holds can be read."});
  }
  add_faults(reader, findings);
  add_exit_status(reader, findings);
  if (!timing.has_repeats) {
    add_gpu_time(reader, timing, findings);
    add_disturbed(reader, timing, findings);
    add_several_devices(reader, findings);
  } else {
    add_latency(timing, findings);
    add_breakdown(reader, timing, findings);
  }
  if (timing.steps.empty())
    findings.push_back({.kind = "empty", .title = "No passes were captured", .detail = why_no_passes(reader)});
  add_random_inputs(reader, findings);
  for (const Loss& loss : reader.losses()) {
    findings.push_back({.kind = "loss",
                        .severity = Severity::Warning,
                        .title = fmt::format("{} ({})", title_of(loss), loss.count),
                        .detail = loss.detail,
                        .pass = loss.kind == "in_flight" ? timing.first_unfinished : 0});
  }
  for (const std::string& notice : reader.notices()) findings.push_back({.kind = "notice", .title = notice});
  if (last_notice_says_why(reader)) findings.pop_back();
  std::ranges::stable_sort(findings, std::greater{}, &Finding::severity);
  return findings;
}

std::string buffer_name(const Reader& reader, Id buffer) {
  if (buffer == 0) return {};
  return reader.buffer(buffer).name.empty() ? fmt::format("buffer {}", buffer) : reader.buffer(buffer).name;
}

std::string slot_name(const Reader& reader, const Binding& binding) {
  if (binding.tensor != 0) return reader.tensor(binding.tensor).name;
  const Location& location = binding.location;
  // The elements of an array share a name.
  const std::string index = location.element == Location::kNone ? "" : fmt::format("[{}]", location.element);
  if (!binding.name.empty()) return binding.name + index;
  return location.kind == Location::Kind::Unknown ? fmt::format("slot {}", binding.slot) : describe(location);
}

std::string slot_name(const Reader& reader, Id launch, int64_t slot) {
  const std::optional<Binding> binding = reader.binding(reader.launch(launch), slot);
  return binding ? slot_name(reader, *binding) : fmt::format("slot {}", slot);
}

}  // namespace wg::capture
