#include "capture/analysis/diff/value_words.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/diff/missing_work.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using Outcome = Gate::Outcome;

std::string describe_place(const TensorChange& change) {
  const Id a = change.places[kA].pass;
  const Id b = change.places[kB].pass;
  return fmt::format("'{}' (pass {})", change.name,
                     a == b || b == 0 ? std::to_string(a) : fmt::format("{} → {}", a, b));
}

std::string describe_maker(const TensorChange& change) {
  const std::string site = describe_site(change);
  return describe_place(change) + (site.empty() ? "" : ", in " + site);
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

std::string summarise_values(const Readers& readers, const ValueDiff& values) {
  if (const std::string why = why_no_values(readers, values); !why.empty()) return "Not compared: " + why + ".";
  const std::string tensors = counted(values.compared, "tensor", "tensors");
  if (!values.worst) return fmt::format("Identical in {}.", tensors);
  if (!values.first) {
    return fmt::format("Within {:g} in {}; the largest error is {:.1e}, in '{}'.", values.tolerance, tensors,
                       values.worst->error, values.worst->name);
  }
  std::string text =
      fmt::format("They part at {}: {}. Of {}, {} differ{}.", describe_place(*values.first),
                  describe_error(*values.first), tensors, values.differing, values.differing == 1 ? "s" : "");
  if (!values.ranked.empty() && values.differing > 1)
    text += fmt::format(" The most error is added by {}.", describe_maker(values.ranked[0]));
  return text;
}

std::vector<std::string> note_values(const ValueDiff& values) {
  std::vector<std::string> notes;
  for (const char* kind : {"input", "weight"}) note_given(values, kind, notes);
  if (values.nondeterministic) {
    const bool is_sure = values.are_its_arguments_same;
    notes.push_back(
        fmt::format("Not deterministic{}: {}. The same kernel gives another result, though {}.{}",
                    is_sure ? "" : ", or given other arguments", describe_maker(*values.nondeterministic),
                    values.are_its_inputs_compared ? "its inputs agree" : "all that was compared before it agrees",
                    is_sure ? "" : " The bytes of its arguments differ, as the padding of large structs does too."));
  }
  if (values.unpaired > 0) {
    notes.push_back(
        fmt::format("The runs share few kernels, so values were paired by their contents; {} no counterpart.",
                    counted(values.unpaired, "result has", "results have")));
  }
  return notes;
}

std::string describe_site(const TensorChange& change) {
  // Of an eager and a compiled run, the eager one names the module.
  return describe(std::ranges::max(change.sites, {}, &PassSite::depth));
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

Gate value_gate(const Readers& readers, const Diff& diff) { return value_gate(readers, diff.values); }

Gate value_gate(const Readers& readers, const ValueDiff& values) {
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
    return {Outcome::Unjudged, counted(values.missing, "result is", "results are") + " on one side only"};
  return {Outcome::Passed,
          fmt::format("no error exceeds {:g} in {}", values.tolerance, counted(values.compared, "tensor", "tensors"))};
}

}  // namespace wg::capture
