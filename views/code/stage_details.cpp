#include "views/code/stage_details.h"

#include "engine/base/text.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using Tone = LineNote::Tone;

// The version, the CUDA release and the oldest target, in few letters.
QStringList short_need(const PtxNeed& need) {
  if (!need.unknown.empty() || need.targets.empty()) return {"?", "?", "?"};
  const QString bound = need.version == kFirstPtxVersion ? "≤" : "";
  const QString targets = qs(format_targets(need)).mid(3);
  return {bound + qs(format_ptx_version(need.version)), bound + qs(cuda_release_of(need.version)),
          targets.section(' ', 0, 0) + (need.targets.size() > 1 ? "…" : "")};
}

std::vector<Row> under(const QString& title, std::vector<Row> rows) {
  if (rows.empty()) return {};
  return {{.cells = {{.text = title, .muted = true}, {}}, .children = std::move(rows)}};
}

Row need_row(const QString& name, int line, const PtxNeed& need, const QString& tooltip) {
  Row row{{{.text = name, .number = line, .tooltip = name + "\n" + tooltip}}};
  for (const QString& text : short_need(need))
    row.cells.push_back({.text = text, .tooltip = tooltip, .alarming = text == "?"});
  return row;
}

QString describe_diagnostics(const capture::StageResult& result) {
  const auto& all = result.diagnostics;
  if (all.empty()) return {};
  const auto error = std::ranges::find(all, true, &capture::Diagnostic::is_error);
  const capture::Diagnostic& first = error != all.end() ? *error : all.front();
  return (first.is_error ? "Error" : "Warning") +
         (first.line > 0 ? QString(" at line %1 of the ").arg(first.line) + qs(first.stage).toUpper() : "") + ": " +
         qs(first.message) + (all.size() > 1 ? QString(" (and %1 more)").arg(all.size() - 1) : "");
}

QString describe_stalls(const capture::StallSum& sum) {
  return qs(counted(sum.samples, "sample", "samples") + ": " + capture::StallProfile::describe_reasons(sum, 4));
}

Cell share_cell(const capture::StallProfile& profile, int64_t samples) {
  const double share = static_cast<double>(samples) / static_cast<double>(profile.total.samples);
  return {.text = qs(profile.share_of(samples)), .number = share, .bar = share};
}

}  // namespace

std::map<int, LineNote> stall_notes(const capture::StallProfile& profile,
                                    const std::map<int, capture::StallSum>& lines) {
  std::map<int, LineNote> notes;
  for (const auto& [line, sum] : lines) {
    const int64_t percent = 100 * sum.samples / profile.total.samples;
    const Tone tone = percent >= 10 ? Tone::Strong : (percent >= 1 ? Tone::Plain : Tone::Faint);
    notes[line] = {
        {qs(profile.share_of(sum.samples)), qs(sum.ranked_reasons().front().first)}, describe_stalls(sum), tone};
  }
  return notes;
}

std::vector<Row> stall_rows(const capture::StallProfile& profile) {
  std::vector<Row> lines;
  for (const capture::StallProfile::Line& at : profile.lines) {
    const QString place = qs(at.file).section('/', -1) + ":" + QString::number(at.line);
    Cell name{.text = at.text.empty() ? place : QString::number(at.line) + "  " + qs(at.text),
              .tooltip = place + "\n" + describe_stalls(at.sum)};
    if (at.file == profile.source_path) name.number = at.line;
    lines.push_back({{name, share_cell(profile, at.sum.samples)}});
  }
  std::vector<Row> reasons;
  for (const auto& [reason, count] : profile.total.ranked_reasons())
    reasons.push_back(
        {{{.text = qs(reason), .tooltip = qs(capture::meaning_of_stall(reason))}, share_cell(profile, count)}});
  std::vector<Row> rows = under("By line", std::move(lines));
  std::ranges::move(under("By reason", std::move(reasons)), std::back_inserter(rows));
  return rows;
}

std::map<int, LineNote> need_notes(const PtxNeeds& needs) {
  std::set<std::string> deciding;
  for (const PtxKernelNeed& kernel : needs.kernels) {
    for (const PtxDecider& decider : kernel.deciders) deciding.insert(decider.first.form);
  }
  std::map<int, LineNote> notes;
  for (const PtxUse& use : needs.uses) {
    Tone tone = deciding.contains(use.form) ? Tone::Strong : Tone::Plain;
    if (use.need.is_baseline()) tone = Tone::Faint;
    if (!use.need.unknown.empty()) tone = Tone::Alarming;
    // Of several instructions on a line, the one that matters most is shown, and the tooltip has them all.
    LineNote& note = notes[use.line];
    if (note.cells.isEmpty() || tone > note.tone) note = {short_need(use.need), note.text, tone};
    note.text += (note.text.isEmpty() ? "" : "\n") + qs(use.form + ": " + describe(use.need));
  }
  return notes;
}

QStringList remarks_on(const MadeStage& made, int line) {
  QStringList remarks{describe_diagnostics(made.result)};
  if (const auto stalls = made.stalls.find(line); stalls != made.stalls.end())
    remarks << describe_stalls(stalls->second);
  const auto& kernels = made.needs.kernels;
  const capture::Listing& listing = made.result.listing;
  if (!listing.instruction_mix.empty() && listing.source_lines.empty() && made.result.ptx_lines.empty())
    remarks << "No line information" + (made.result.tool.empty() ? "" : " from " + qs(made.result.tool));
  if (kernels.empty()) return remarks;
  const auto next = std::ranges::upper_bound(kernels, line, {}, &PtxKernelNeed::line);
  const PtxKernelNeed& kernel = next == kernels.begin() ? *next : *std::prev(next);
  remarks << (kernels.size() > 1 ? qs(kernel.name).left(40) + ": " : "") + qs(summarise(kernel.need));
  const auto use = std::ranges::lower_bound(made.needs.uses, line, {}, &PtxUse::line);
  const bool is_on_use = use != made.needs.uses.end() && use->line == line;
  return remarks << qs(is_on_use ? "This line: " + describe(use->need) : describe_declared(made.needs));
}

std::vector<Row> statistics_rows(const QString& title, const Statistics& statistics) {
  std::vector<Row> rows;
  for (const auto& [name, value] : statistics)
    rows.push_back({{{qs(name).replace('_', ' ')}, {QString::number(value)}}});
  return under(title, std::move(rows));
}

std::vector<Row> mix_rows(const MadeStage& made) {
  const auto& mix = made.result.listing.instruction_mix;
  std::vector<Row> rows;
  int64_t total = 0;
  for (const auto& [name, count] : mix) {
    total += count;
    rows.push_back(
        {{{qs(name)}, {.text = QString::number(count), .number = count, .bar = double(count) / double(mix[0].count)}}});
  }
  rows = under(made.title, std::move(rows));
  if (!rows.empty()) rows[0].cells[1] = {.text = QString::number(total), .muted = true};
  return rows;
}

std::vector<Row> need_rows(const PtxNeeds& needs) {
  std::vector<Row> rows;
  for (const PtxKernelNeed& kernel : needs.kernels) {
    rows.push_back(need_row(qs(kernel.name), kernel.line, kernel.need, qs(summarise(kernel.need))));
    for (const PtxDecider& decider : kernel.deciders) {
      const PtxUse& use = decider.first;
      Row row = need_row(
          qs(use.form), use.line, use.need,
          qs(describe(use.need)) + QString("\n%1 in all, the first at line %2").arg(decider.count).arg(use.line));
      row.cells[1].muted = row.cells[2].muted = !decider.sets_version;
      row.cells[3].muted = !decider.sets_targets;
      rows.back().children.push_back(std::move(row));
    }
  }
  return rows;
}

}  // namespace wg
