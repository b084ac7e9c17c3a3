#include "capture/analysis/diff/diff.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/diff/missing_work.h"
#include "capture/analysis/diff/value_words.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using Outcome = Gate::Outcome;

// A match matters to the gate from this share of the time.
constexpr double kLeastShare = 0.01;

std::string describe_change(const TimeChange& change) {
  return fmt::format("{} → {} ({})", format_duration(change.time_ns[kA]), format_duration(change.time_ns[kB]),
                     format_change(change.change()));
}

const char* whole_name(const TimeDiff& time) { return time.is_latency ? "latency" : "the time in passes"; }

std::string summarise_time(const Diff& diff) {
  const TimeChange& whole = diff.time.whole;
  if (std::isnan(whole.change())) return "Not compared: it takes undisturbed times in both captures.";
  const char* passes = diff.alignment.is_per_iteration ? "An iteration's passes" : "All passes";
  std::string text = fmt::format("{} {}", diff.time.is_latency ? "Latency" : passes, describe_change(whole));
  if (!diff.shortfall.empty()) return fmt::format("{}, but {}.", text, diff.shortfall);
  if (whole.verdict == TimeVerdict::Unknown) {
    text += ", from too few samples to tell it from noise.";
  } else {
    text += fmt::format(", {} the noise of {:.1f}%.", whole.verdict == TimeVerdict::Same ? "within" : "beyond",
                        100 * whole.noise_ns / whole.time_ns[kA]);
  }
  if (diff.time.iteration) text += fmt::format(" An iteration's wall time {}.", describe_change(*diff.time.iteration));
  const auto count = [&](TimeVerdict verdict) {
    return std::ranges::count(diff.time.matches, verdict, &TimeChange::verdict);
  };
  if (count(TimeVerdict::Slower) + count(TimeVerdict::Faster) == 0) return text;
  const auto size = std::ssize(diff.time.matches);
  const std::string row = diff.alignment.by_node ? "group" : (diff.alignment.by_scope ? "scope" : "kernel");
  return fmt::format("{} {} slower and {} faster, of {}.", text, count(TimeVerdict::Slower), count(TimeVerdict::Faster),
                     counted(size, row, row + "s"));
}

std::string summarise_passes(const Alignment& alignment) {
  int64_t paired = 0;
  int64_t added = 0;
  int64_t removed = 0;
  for (const Match& match : alignment.matches) {
    paired += match.paired;
    added += match.added();
    removed += match.removed();
  }
  const char* how = alignment.by_node ? "node" : (alignment.by_scope ? "scope" : "name and order");
  if (added + removed == 0) return fmt::format("The same {}, aligned by {}.", counted(paired, "pass", "passes"), how);
  return fmt::format("{} → {}, aligned by {}: {} added and {} removed.", paired + removed,
                     counted(paired + added, "pass", "passes"), how, added, removed);
}

std::string summarise_code(const Readers& readers, const Diff& diff) {
  const auto count = [&](CodeVerdict verdict) { return std::ranges::count(diff.code, verdict); };
  const int64_t compared = count(CodeVerdict::Same) + count(CodeVerdict::Changed);
  if (count(CodeVerdict::Changed) > 0)
    return fmt::format("Changed in {} of {}.", count(CodeVerdict::Changed), compared);
  if (compared > 0) return "The same code, comments aside.";
  if (count(CodeVerdict::OtherApi) == 0) return "Not compared: no kernel has its code in both captures.";
  return fmt::format("A different API ({} → {}), so no stage can be compared.", readers[kA]->kernels().front().api,
                     readers[kB]->kernels().front().api);
}

}  // namespace

Diff diff_captures(const Readers& readers, std::optional<double> tolerance, const Progress& progress, AlignBy by) {
  const auto [alignment, passes] = align(readers, progress, by);
  Diff diff{alignment, diff_time(readers, alignment, passes, progress), diff_code(readers, alignment, progress),
            diff_values(readers, alignment, passes, tolerance, progress), why_ended_badly(readers)};
  if (diff.shortfall.empty() && !alignment.by_scope) diff.shortfall = missing_work(alignment, passes);
  TimeVerdict& verdict = diff.time.whole.verdict;
  if (!diff.shortfall.empty() && verdict != TimeVerdict::Slower) verdict = TimeVerdict::Unknown;
  return diff;
}

std::string describe_origin(const Reader& reader) {
  std::vector<std::string> parts{reader.info("device"), reader.info("api"), reader.info("precision")};
  if (!reader.info("weights").empty()) parts.push_back(reader.info("weights") + " weights");
  std::erase(parts, "");
  return join(parts, ", ");
}

std::string format_passes(const Match& match) {
  if (match.added() != match.removed()) return fmt::format("{} → {}", match.passes[kA], match.passes[kB]);
  return match.added() == 0 ? std::to_string(match.paired)
                            : fmt::format("{0} +{1} -{1}", match.passes[kA], match.added());
}

std::string format_change(double change) { return std::isnan(change) ? "" : fmt::format("{:+.1f}%", 100 * change); }

std::string format_time_change(double change_ns) {
  return (change_ns < 0 ? "-" : "+") + format_duration(std::abs(change_ns));
}

DiffSummary summarise(const Readers& readers, const Diff& diff) {
  DiffSummary summary{summarise_time(diff), summarise_passes(diff.alignment), summarise_code(readers, diff),
                      summarise_values(readers, diff.values)};
  summary.notes = note_values(diff.values);
  if (std::ranges::none_of(diff.alignment.matches, &Match::is_shared))
    summary.notes.emplace_back("The captures have no node or kernel in common.");
  if (diff.alignment.is_rough) {
    summary.notes.emplace_back(
        "The order of the passes differs in too many places to be sure which stands for which. Each row's time holds, "
        "but values may be compared between the wrong passes: record fewer with --iterations.");
  }
  for (const Reader* reader : readers) {
    if (!reader->complete()) summary.notes.push_back(reader->path() + " is incomplete.");
    if (const std::string status = reader->info("exit_status"); !status.empty() && status != "0")
      summary.notes.push_back(fmt::format("The program of {} ended with status {}.", reader->path(), status));
    for (const Loss& loss : reader->losses())
      summary.notes.push_back(fmt::format("{} has a loss: {} {}.", reader->path(), loss.count, loss.detail));
  }
  return summary;
}

std::string_view name_of(Gate::Outcome outcome) {
  constexpr std::array kNames{"passed", "failed", "unjudged"};
  return kNames.at(static_cast<size_t>(outcome));
}

Gate time_gate(const Readers& readers, const Diff& diff, double percent) {
  if (std::string why = why_ended_badly(readers); !why.empty()) return {Outcome::Unjudged, std::move(why)};
  const auto is_over = [&](const TimeChange& change) {
    return change.share >= kLeastShare && 100 * change.change() > percent && change.change_ns() > change.noise_ns;
  };
  const TimeChange& whole = diff.time.whole;
  std::vector<std::string> failures;
  if (whole.verdict == TimeVerdict::Slower && is_over(whole))
    failures.push_back(fmt::format("{} went {}", whole_name(diff.time), describe_change(whole)));
  // Waiting for data or for the host slows a program, though no pass gets slower.
  if (const std::optional<TimeChange>& iteration = diff.time.iteration;
      iteration && iteration->verdict == TimeVerdict::Slower && 100 * iteration->change() > percent)
    failures.push_back(fmt::format("an iteration's wall time went {}", describe_change(*iteration)));
  const auto first_over = [&](TimeVerdict verdict) -> std::string {
    // A fused kernel counts towards one of its lines, which may so get slower while the program does not.
    if (diff.alignment.is_fused_otherwise) return {};
    const auto found = std::ranges::find_if(diff.time.ranking, [&](size_t match) {
      return diff.time.matches[match].verdict == verdict && is_over(diff.time.matches[match]);
    });
    if (found == diff.time.ranking.end()) return {};
    return fmt::format("'{}' went {}", diff.alignment.matches[*found].name, describe_change(diff.time.matches[*found]));
  };
  if (std::string slower = first_over(TimeVerdict::Slower); !slower.empty()) failures.push_back(std::move(slower));
  if (!failures.empty()) return {Outcome::Failed, join(failures, ", and ")};
  if (!diff.shortfall.empty()) return {Outcome::Unjudged, diff.shortfall};
  if (std::isnan(whole.change())) return {Outcome::Unjudged, "there are no undisturbed times on both sides"};
  const std::string need =
      fmt::format("it takes {} runs, or passes of a kernel, to tell that from noise", kLeastSamples);
  if (whole.verdict == TimeVerdict::Unknown)
    return {Outcome::Unjudged, fmt::format("{} went {}, but {}", whole_name(diff.time), describe_change(whole), need)};
  if (const std::string unsure = first_over(TimeVerdict::Unknown); !unsure.empty())
    return {Outcome::Unjudged, fmt::format("{}, but {}", unsure, need)};
  std::string reason = fmt::format("nothing that matters is more than {:g}% slower, beyond the noise", percent);
  if (100 * whole.stalls_ns > percent * whole.time_ns[kA]) {
    const auto most = std::ranges::max_element(diff.time.matches, {}, &TimeChange::stalls_ns);
    reason +=
        fmt::format(". Not judged: {} in single passes, most of it in '{}', which one run cannot tell from stalls",
                    format_duration(whole.stalls_ns), diff.alignment.matches[most - diff.time.matches.begin()].name);
  }
  return {Outcome::Passed, std::move(reason)};
}

}  // namespace wg::capture
