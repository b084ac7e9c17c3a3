#include "capture/analysis/diff/diff.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/diff/missing_work.h"
#include "capture/analysis/diff/rounding.h"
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
  std::string text = fmt::format("{} {}", diff.time.is_latency ? "Latency" : "All passes", describe_change(whole));
  if (!diff.shortfall.empty()) return fmt::format("{}, but {}.", text, diff.shortfall);
  if (whole.verdict == TimeVerdict::Unknown) {
    text += ", from too few samples to tell it from noise.";
  } else {
    text += fmt::format(", {} the noise of {:.1f}%.", whole.verdict == TimeVerdict::Same ? "within" : "beyond",
                        100 * whole.noise_ns / whole.time_ns[kA]);
  }
  const auto count = [&](TimeVerdict verdict) {
    return std::ranges::count(diff.time.matches, verdict, &TimeChange::verdict);
  };
  if (count(TimeVerdict::Slower) + count(TimeVerdict::Faster) == 0) return text;
  const auto size = std::ssize(diff.time.matches);
  return fmt::format("{} {} slower and {} faster, of {}.", text, count(TimeVerdict::Slower), count(TimeVerdict::Faster),
                     diff.alignment.by_node ? counted(size, "group", "groups") : counted(size, "kernel", "kernels"));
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
  const char* how = alignment.by_node ? "node" : "name and order";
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

std::string describe_place(const TensorChange& change) {
  const Id a = change.places[kA].pass;
  const Id b = change.places[kB].pass;
  return fmt::format("'{}' (pass {})", change.name, a == b ? std::to_string(a) : fmt::format("{} → {}", a, b));
}

std::string describe_error(const ValueError& error) {
  if (error.evidence == Evidence::Shape) return "their shapes differ";
  if (std::isinf(error.error)) return "only one side has NaN or Inf";
  if (error.evidence == Evidence::Bytes) return fmt::format("error {:.1e}", error.error);
  return error.error > 0 ? fmt::format("error at least {:.1e}", error.error) : "their hashes differ";
}

// Empty where some were.
std::string why_no_values(const Readers& readers, const ValueDiff& values) {
  for (const Reader* reader : readers) {
    if (!reader->has_snapshots()) return reader->path() + " keeps no values; make it again with --buffers all";
  }
  return values.compared == 0 ? "the captures keep no computed tensor in common" : "";
}

std::string summarise_values(const Readers& readers, const ValueDiff& values) {
  if (const std::string why = why_no_values(readers, values); !why.empty()) return "Not compared: " + why + ".";
  const std::string tensors = counted(values.compared, "tensor", "tensors");
  if (!values.worst) return fmt::format("Identical in {}.", tensors);
  if (!values.first) {
    return fmt::format("Within {:g} in {}; the largest error is {:.1e}, in '{}'.", values.tolerance, tensors,
                       values.worst->error, values.worst->name);
  }
  return fmt::format("They part at {}: {}. Of {}, {} differ{}.", describe_place(*values.first),
                     describe_error(*values.first), tensors, values.differing, values.differing == 1 ? "s" : "");
}

void note_given(const ValueDiff& values, const std::string& kind, std::vector<std::string>& notes) {
  const TensorChange* worst = nullptr;
  int64_t count = 0;
  for (const TensorChange& one : values.given) {
    if (one.kind != kind || one.within(std::min(kRoundingError, values.tolerance))) continue;
    ++count;
    if (worst == nullptr || one.error > worst->error) worst = &one;
  }
  if (worst == nullptr) return;
  notes.push_back(fmt::format("The {}s themselves differ: '{}' ({}){}.", kind, worst->name, describe_error(*worst),
                              count == 1 ? "" : fmt::format(" and {} more", count - 1)));
}

}  // namespace

Diff diff_captures(const Readers& readers, std::optional<double> tolerance, const Progress& progress) {
  const auto [alignment, passes] = align(readers, progress);
  if (!tolerance) tolerance = alignment.by_node ? kRoundingError : rounding_between(readers);
  Diff diff{alignment, diff_time(readers, alignment, passes, progress), diff_code(readers, alignment, progress),
            diff_values(readers, alignment, passes, *tolerance, progress), why_ended_badly(readers)};
  if (diff.shortfall.empty()) diff.shortfall = missing_work(alignment, passes);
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

std::string format_error(const ValueError& error) {
  if (!error.differs()) return "identical";
  if (error.evidence == Evidence::Shape) return "other shape";
  if (std::isinf(error.error)) return "NaN or Inf";
  if (error.evidence == Evidence::Bytes) return fmt::format("{:.1e}", error.error);
  return error.error > 0 ? fmt::format("≥ {:.1e}", error.error) : "differs";
}

std::string format_largest_difference(const ValueError& error) {
  if (!error.flat_index) return {};
  std::vector<std::string> index;
  index.reserve(error.index.size());
  for (const int64_t position : error.index) index.push_back(std::to_string(position));
  const auto text = [&](size_t side, int digits) { return fmt::format("{:.{}g}", error.elements[side], digits); };
  int digits = 4;
  while (digits < 17 && text(kA, digits) == text(kB, digits)) ++digits;
  return fmt::format("[{}]: {} → {}", join(index, ", "), text(kA, digits), text(kB, digits));
}

DiffSummary summarise(const Readers& readers, const Diff& diff) {
  DiffSummary summary{summarise_time(diff), summarise_passes(diff.alignment), summarise_code(readers, diff),
                      summarise_values(readers, diff.values)};
  for (const char* kind : {"input", "weight"}) note_given(diff.values, kind, summary.notes);
  if (std::ranges::none_of(diff.alignment.matches, &Match::is_shared))
    summary.notes.emplace_back("The captures have no node or kernel in common.");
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
  const auto first_over = [&](TimeVerdict verdict) -> std::string {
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
  return {Outcome::Passed, fmt::format("nothing that matters is more than {:g}% slower, beyond the noise", percent)};
}

Gate value_gate(const Readers& readers, const Diff& diff) {
  const ValueDiff& values = diff.values;
  if (values.worst && values.worst->error > values.tolerance) {
    const TensorChange& shown = values.first && values.first->error > values.tolerance ? *values.first : *values.worst;
    return {Outcome::Failed, fmt::format("{}: {}", describe_place(shown), describe_error(shown))};
  }
  for (const std::string& why : {why_ended_badly(readers), why_no_values(readers, values)}) {
    if (!why.empty()) return {Outcome::Unjudged, why};
  }
  if (values.unmeasured > 0) {
    return {Outcome::Unjudged,
            fmt::format("{}, but only statistics were kept; make both captures with --buffers all, and --budget enough",
                        counted(values.unmeasured, "tensor differs", "tensors differ"))};
  }
  if (values.missing > 0)
    return {Outcome::Unjudged, counted(values.missing, "result is", "results are") + " in only one of the captures"};
  return {Outcome::Passed,
          fmt::format("no error exceeds {:g} in {}", values.tolerance, counted(values.compared, "tensor", "tensors"))};
}

}  // namespace wg::capture
