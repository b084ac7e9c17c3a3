#include "app/cli/kernel_report.h"

#include <algorithm>

#include "app/cli/site_json.h"
#include "capture/analysis/kernels/kernel_coverage.h"
#include "capture/analysis/kernels/non_finite_sources.h"
#include "capture/analysis/values/faults.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using capture::CodePlace;
using capture::Fault;
using capture::KernelFinding;
using capture::PassCheck;
using Outcome = PassCheck::Outcome;
using Verdict = capture::Agreement::Verdict;

constexpr int kFaultsToLocate = 8;

capture::KernelCheckOptions options_of(const KernelFlags& flags) {
  if (!flags.is_on && (flags.pass || flags.workgroups || flags.step_limit))
    throw bad_input("--pass, --workgroups and --step-limit go with --kernels");
  if (flags.workgroups.value_or(0) < 0) throw bad_input("--workgroups takes a count, or 0 for all");
  if (flags.step_limit.value_or(1) < 1) throw bad_input("--step-limit takes a count of at least 1");
  capture::KernelCheckOptions options{flags.pass, flags.workgroups};
  if (flags.step_limit) options.step_limit = *flags.step_limit;
  return options;
}

Json line_of(const CodePlace& place) { return place.line == 0 ? Json() : Json(place.line); }

Json sides_json(const auto& sides) { return Json::array(std::vector<Json>(sides.begin(), sides.end())); }

Json address_json(const std::optional<capture::KernelAddress>& address) {
  if (!address) return {};
  return Json::object({{"space", address->space},
                       {"name", text_or_null(address->name)},
                       {"slot", address->slot ? Json(*address->slot) : Json()},
                       {"element", text_or_null(address->element)},
                       {"offset", address->offset},
                       {"size", address->size}});
}

Json instruction_json(const KernelFinding& finding) {
  if (finding.place.opcode.empty()) return {};
  Json json = Json::object({{"opcode", finding.place.opcode}, {"number", finding.place.assembly}});
  if (!finding.source) return json;
  std::vector<Json> operands;
  for (const double operand : finding.source->operands) operands.push_back(number_or_name(operand));
  return json.with({{"operands", Json::array(operands)},
                    {"result", number_or_name(finding.source->value)},
                    {"type", finding.source->type}});
}

std::string line_text(const CodePlace& place) {
  return describe(place) + (place.text.empty() ? "" : ":  " + place.text);
}

int64_t count_with(const std::vector<PassCheck>& checks, Outcome outcome) {
  return std::ranges::count(checks, outcome, &PassCheck::outcome);
}

}  // namespace

void add_kernel_flags(Command& command, KernelFlags& flags) {
  command.flag("--kernels", flags.is_on,
               "Also emulate each kernel, to find races, overruns, divergent barriers and uninitialised values");
  command.option("--pass", flags.pass, "With --kernels, emulate this pass alone");
  command.option(
      "--workgroups", flags.workgroups,
      "With --kernels, how many of each pass to emulate, or 0 for all; by default what takes a second or two");
  command.option("--step-limit", flags.step_limit,
                 "With --kernels, the steps after which a workgroup counts as endless");
}

KernelReport::KernelReport(const capture::Reader& reader, capture::FaultList& found, const KernelFlags& flags,
                           const Progress& progress)
    : reader_(reader), is_on_(flags.is_on) {
  const capture::KernelCheckOptions options = options_of(flags);
  if (is_on_) {
    capture::KernelChecks checks = capture::check_kernels(reader, found.faults, options, progress);
    capture::add_kernel_coverage(reader, checks, found.coverage);
    checks_ = std::move(checks.passes);
    left_out_passes_ = checks.left_out_passes;
    merge_findings(found);
  }
  int left = is_on_ ? kFaultsToLocate : 1;
  for (const Fault& fault : found.faults) {
    if (fault.severity != capture::Severity::Fault || own_.contains(&fault) || left-- <= 0) continue;
    if (std::optional<KernelFinding> located = capture::locate_fault(reader, fault))
      located_[&fault] = std::move(*located);
  }
}

// A race or an overrun comes before the wrong values of its pass, which it may have caused.
void KernelReport::merge_findings(capture::FaultList& found) {
  std::vector<std::pair<Fault, const KernelFinding*>> all;
  for (const PassCheck& check : checks_) {
    for (const KernelFinding& finding : check.findings) all.emplace_back(finding.fault, &finding);
  }
  for (Fault& fault : found.faults) all.emplace_back(std::move(fault), nullptr);
  std::ranges::stable_sort(all, {}, [](const auto& entry) { return entry.first.pass; });
  found.faults.resize(all.size());
  for (size_t index = 0; index < all.size(); ++index) {
    found.faults[index] = std::move(all[index].first);
    if (all[index].second != nullptr) own_[&found.faults[index]] = all[index].second;
  }
}

void KernelReport::print_unexamined() const {
  constexpr size_t kMostListed = 20;
  std::vector<std::pair<std::string, std::vector<capture::Id>>> passes_by_text;
  for (const PassCheck& check : checks_) {
    for (const std::string& text : check.unexamined) {
      auto known = std::ranges::find(passes_by_text, text, [](const auto& entry) { return entry.first; });
      if (known == passes_by_text.end()) known = passes_by_text.insert(known, {text, {}});
      known->second.push_back(check.pass);
    }
  }
  for (const auto& [text, passes] : std::span(passes_by_text).first(std::min(passes_by_text.size(), kMostListed))) {
    print_line(fmt::format("Not checked in {}{}: {}.", capture::name_of_checked_pass(reader_, passes[0]),
                           passes.size() > 1 ? fmt::format(" and {} more", passes.size() - 1) : "", text));
  }
  if (passes_by_text.size() > kMostListed) print_line("--json lists more that was not checked.");
  if (left_out_passes_ > 0) {
    print_line(fmt::format("Not checked: {} of these kernels with other arguments or inputs; --pass takes any one.",
                           counted(left_out_passes_, "pass", "passes")));
  }
}

const KernelFinding* KernelReport::finding_of(const Fault& fault) const {
  if (const auto own = own_.find(&fault); own != own_.end()) return own->second;
  const auto located = located_.find(&fault);
  return located == located_.end() ? nullptr : &located->second;
}

Json KernelReport::with_details(const Fault& fault, const Json& json) const {
  const KernelFinding nothing;
  const KernelFinding& finding = finding_of(fault) != nullptr ? *finding_of(fault) : nothing;
  const CodePlace other = finding.other_place.value_or(CodePlace());
  std::vector<Json> threads;
  for (const capture::KernelThread& thread : finding.threads) {
    threads.push_back(Json::object({{"global", sides_json(thread.global)},
                                    {"workgroup", sides_json(thread.workgroup)},
                                    {"local", sides_json(thread.local)}}));
  }
  return json.with({{"line", line_of(finding.place)},
                    {"file", text_or_null(finding.place.file)},
                    {"line_text", text_or_null(finding.place.text)},
                    {"other_line", line_of(other)},
                    {"other_file", text_or_null(other.file)},
                    {"instruction", instruction_json(finding)},
                    {"threads", Json::array(threads)},
                    {"address", address_json(finding.address)},
                    {"neighbour", text_or_null(finding.neighbour)}});
}

std::string KernelReport::headline(const Fault& fault) const {
  const auto own = own_.find(&fault);
  return own != own_.end() ? own->second->headline : capture::headline(reader_, fault);
}

void KernelReport::add_rows(const Fault& fault, Table& table) const {
  const KernelFinding* finding = finding_of(fault);
  if (finding == nullptr) return;
  table.add({"", "line", line_text(finding->place)});
  if (finding->other_place && describe(*finding->other_place) != describe(finding->place))
    table.add({"", "other line", line_text(*finding->other_place)});
  if (finding->source) table.add({"", "made by", describe(*finding->source)});
}

Json KernelReport::coverage() const {
  if (!is_on_) return {};
  std::vector<Json> passes;
  for (const PassCheck& check : checks_) {
    passes.push_back(Json::object({{"pass", check.pass},
                                   {"name", reader_.launch(reader_.pass(check.pass).launch).name},
                                   {"outcome", name_of(check.outcome)},
                                   {"reason", text_or_null(check.reason)},
                                   {"workgroups", check.workgroups},
                                   {"emulated_workgroups", check.emulated_workgroups},
                                   {"thread_instructions", check.thread_instructions},
                                   {"outputs", name_of(check.agreement.verdict)},
                                   {"compared_elements", check.agreement.elements},
                                   {"error", number_or_name(check.agreement.error)},
                                   {"assumptions", Json::array(check.assumptions)},
                                   {"unexamined", Json::array(check.unexamined)}}));
  }
  return Json::array(passes);
}

void KernelReport::print_coverage() const {
  if (!is_on_) return;
  int64_t passes = 0;
  int64_t workgroups = 0;
  int64_t emulated = 0;
  std::map<Verdict, int64_t> verdicts;
  for (const PassCheck& check : checks_) {
    if (!check.was_run()) continue;
    ++passes;
    ++verdicts[check.agreement.verdict];
    workgroups += static_cast<int64_t>(check.workgroups);
    emulated += static_cast<int64_t>(check.emulated_workgroups);
  }
  print_line(fmt::format("Emulated {}: {} of {}{}.", counted(passes, "pass", "passes"), emulated,
                         counted(workgroups, "workgroup", "workgroups"),
                         emulated < workgroups ? ", the grids' edges first; --workgroups 0 runs all" : ""));
  constexpr const char* kWords[] = {"not compared", "identical", "within rounding", "different"};
  std::vector<std::string> parts;
  for (const auto& [verdict, count] : verdicts)
    parts.push_back(fmt::format("{} {}", count, kWords[static_cast<int>(verdict)]));
  if (passes > 0) print_line(fmt::format("Their outputs against the device's: {}.", join(parts, ", ")));
  for (const PassCheck& check : checks_) {
    if (check.outcome == Outcome::Partial || check.outcome == Outcome::NotRun)
      print_line(fmt::format("  {} is {}: {}", capture::name_of_checked_pass(reader_, check.pass),
                             check.was_run() ? "partly checked" : "not checked", check.reason));
    for (const std::string& assumption : check.assumptions)
      print_line(fmt::format("  in {}, {}", capture::name_of_checked_pass(reader_, check.pass), assumption));
  }
  print_unexamined();
  if (const int64_t count = count_with(checks_, Outcome::NoCode); count > 0)
    print_line(fmt::format("Not checked: {} neither SPIR-V nor PTX.", counted(count, "kernel has", "kernels have")));
  if (const int64_t count = count_with(checks_, Outcome::NoSnapshot); count > 0)
    print_line(fmt::format("Not checked: {} no snapshots, which --buffers all takes.",
                           counted(count, "kernel has", "kernels have")));
  if (passes > 0)
    print_line(
        "Each pass ran by itself: races between passes were not looked for, and a buffer counts as set if part of it "
        "is written, or if the host or unseen work may write it.");
  if (std::ranges::any_of(checks_, [](const PassCheck& check) { return !check.findings.empty() && !check.has_lines; }))
    print_line(
        "For source lines, build with debug information: glslc -g, slangc -g, nvcc -lineinfo, or wgpu's Debug flag.");
}

}  // namespace wg::cli
