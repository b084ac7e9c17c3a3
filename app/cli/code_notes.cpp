#include "app/cli/code_notes.h"

#include <map>

#include "capture/code/conditions.h"
#include "capture/code/stall_profile.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "engine/base/text.h"
#include "engine/ptx/versions.h"

namespace wg::cli {
namespace {

using namespace capture;

Json json_of(const PtxNeed& need) {
  return Json::object({{"ptx", format_ptx_version(need.version)},
                       {"cuda", cuda_release_of(need.version)},
                       {"targets", Json::array(need.targets)},
                       {"unknown", Json::array(need.unknown)}});
}

Json json_of(const PtxUse& use) { return json_of(use.need).with({{"line", use.line}, {"form", use.form}}); }

Json json_of(const PtxNeeds& needs) {
  std::vector<Json> kernels;
  for (const PtxKernelNeed& kernel : needs.kernels) {
    std::vector<Json> deciders;
    deciders.reserve(kernel.deciders.size());
    for (const PtxDecider& at : kernel.deciders) deciders.push_back(json_of(at.first).with({{"count", at.count}}));
    kernels.push_back(json_of(kernel.need).with({{"name", kernel.name}, {"decided_by", Json::array(deciders)}}));
  }
  std::vector<Json> uses;
  uses.reserve(needs.uses.size());
  for (const PtxUse& use : needs.uses) uses.push_back(json_of(use));
  return Json::object(
      {{"declared_ptx", needs.declared_version != 0 ? Json(format_ptx_version(needs.declared_version)) : Json()},
       {"declared_target", needs.declared_target},
       {"kernels", Json::array(kernels)},
       {"instructions", Json::array(uses)}});
}

std::string with_needs(std::string_view ptx, const PtxNeeds& needs) {
  std::map<int, std::string> marks;
  for (const PtxUse& use : needs.uses) {
    std::string& mark = marks[use.line];
    mark += (mark.empty() ? "" : "; ") + describe(use.need);
  }
  std::string text;
  for (int number = 1; !ptx.empty(); ++number) {
    std::string line(scan::next_line(ptx));
    const auto mark = marks.find(number);
    std::ranges::replace(line, '\t', ' ');
    text += mark == marks.end() ? line + "\n" : fmt::format("{:<64} // {}\n", line, mark->second);
  }
  return text;
}

Json json_of(const StallSum& sum) {
  std::vector<std::pair<std::string, Json>> reasons;
  for (const auto& [reason, count] : sum.ranked_reasons()) reasons.emplace_back(reason, count);
  return Json::object({{"samples", sum.samples}, {"reasons", Json::object(reasons)}});
}

Json json_of(const StallProfile& profile, const std::map<int, StallSum>& by_line) {
  std::vector<Json> lines;
  for (const StallProfile::Line& at : profile.lines)
    lines.push_back(json_of(at.sum).with({{"file", at.file}, {"line", at.line}, {"text", at.text}}));
  std::vector<Json> instructions;
  for (const auto& [offset, at] : profile.instructions) {
    instructions.push_back(json_of(at.sum).with({{"offset", offset},
                                                 {"file", at.line > 0 ? Json(at.file) : Json()},
                                                 {"line", at.line > 0 ? Json(at.line) : Json()}}));
  }
  std::vector<Json> listed;
  for (const auto& [line, sum] : by_line) listed.push_back(json_of(sum).with({{"line", line}}));
  return json_of(profile.total)
      .with({{"lines", Json::array(lines)},
             {"instructions", Json::array(instructions)},
             {"listing", Json::array(listed)}});
}

std::string summarise(const StallProfile& profile) {
  constexpr size_t kMostShown = 5;
  std::string text = counted(profile.total.samples, "stall sample", "stall samples") + ", of every pass of this code";
  const auto reasons = profile.total.ranked_reasons();
  for (const auto& [reason, count] : std::span(reasons).first(std::min(reasons.size(), kMostShown)))
    text += fmt::format("\n  {:>6}  {:<18}  {}", profile.share_of(count), reason, meaning_of_stall(reason));
  text += profile.lines.empty() ? "\nit has no line information; nvcc adds that with -lineinfo" : "\nby line";
  for (const StallProfile::Line& at : std::span(profile.lines).first(std::min(profile.lines.size(), kMostShown))) {
    text += fmt::format("\n  {:>6}  {}:{} ({})  {}", profile.share_of(at.sum.samples),
                        at.file.substr(at.file.rfind('/') + 1), at.line, StallProfile::describe_reasons(at.sum, 1),
                        at.text);
  }
  return text;
}

}  // namespace

void add_stalls(CodeNotes& notes, const StallProfile& profile, const StageResult& stage, bool marks_lines) {
  const std::map<int, StallSum> by_line = stalls_by_line(profile, stage);
  notes.json.emplace_back("stalls", json_of(profile, by_line));
  notes.remarks.push_back(summarise(profile));
  if (!marks_lines || by_line.empty()) return;
  std::string marked;
  std::string_view rest = notes.text.empty() ? stage.listing.text : notes.text;
  for (int number = 1; !rest.empty(); ++number) {
    const auto sum = by_line.find(number);
    const bool has_samples = sum != by_line.end();
    marked += fmt::format("{:>6} {:<18} | {}\n", has_samples ? profile.share_of(sum->second.samples) : "",
                          has_samples ? sum->second.ranked_reasons().front().first : "", scan::next_line(rest));
  }
  notes.text = std::move(marked);
}

CodeNotes note_ptx_needs(std::string_view ptx, bool marks_lines) {
  const PtxNeeds needs = ptx_needs(ptx);
  CodeNotes notes{.json = {{"needs", json_of(needs)}}};
  if (marks_lines) notes.text = with_needs(ptx, needs);
  for (const PtxKernelNeed& kernel : needs.kernels) {
    std::string remark = (needs.kernels.size() > 1 ? kernel.name + ": " : "") + summarise(kernel.need);
    for (const PtxDecider& at : kernel.deciders) {
      if (marks_lines)
        remark += fmt::format("\n  line {}: {} ({})", at.first.line, at.first.form, describe(at.first.need));
    }
    notes.remarks.push_back(std::move(remark));
  }
  return notes;
}

CodeNotes note_side(const CodeUnit& unit, std::string_view source, const std::string& side, const std::string& target,
                    const Progress& progress) {
  const bool is_device = side == "device";
  if (!target.empty() && !(is_device && target.starts_with("sm_")))
    throw bad_input("with --side, --target takes an architecture such as sm_90, and only for the device");
  const std::string pass = !is_device ? side : target.empty() ? targets_of(unit, "ptx").at(0).name : target;
  ConditionsRequest request = parse_source_pass(pass);
  request.folder = unit.folder;
  request.flags = unit.flags;
  const Conditions conditions = evaluate_conditions(source, request, progress);

  CodeNotes notes{.remarks = conditions.notes};
  std::vector<int> excluded;
  for (size_t index = 0; !source.empty(); ++index) {
    const bool is_excluded = index < conditions.excluded.size() && conditions.excluded[index];
    if (is_excluded) excluded.push_back(static_cast<int>(index + 1));
    notes.text += fmt::format("{} {}\n", is_excluded ? '-' : ' ', scan::next_line(source));
  }
  notes.remarks.push_back(fmt::format("{} marked with - for {}, by the verdict of {}",
                                      counted(std::ssize(excluded), "excluded line is", "excluded lines are"), pass,
                                      conditions.preprocessor));
  notes.json = {{"side", Json::object({{"pass", pass},
                                       {"preprocessor", conditions.preprocessor},
                                       {"excluded_lines", Json::array(excluded)},
                                       {"notes", Json::array(conditions.notes)}})}};
  return notes;
}

}  // namespace wg::cli
