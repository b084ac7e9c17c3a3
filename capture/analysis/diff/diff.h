// Two captures compared: A is the baseline, and B is judged against it.
#pragma once

#include "capture/analysis/diff/code.h"
#include "capture/analysis/diff/time.h"
#include "capture/analysis/diff/values.h"

namespace wg::capture {

struct Diff {
  Alignment alignment;
  TimeDiff time;
  std::vector<CodeVerdict> code;  // Beside Alignment::matches.
  ValueDiff values;
  // Why the two may not have done the same work, as a clause. The whole is then never judged faster or the same.
  std::string shortfall;
};

// Values part where their error exceeds the tolerance, or with none, what rounding explains.
Diff diff_captures(const Readers& readers, std::optional<double> tolerance = std::nullopt,
                   const Progress& progress = no_progress, AlignBy by = AlignBy::Best);

// "H100, vulkan, fp16, int4 weights".
std::string describe_origin(const Reader& reader);
// "2", "1 → 3", or "40 +1 -1" where as many were added as removed.
std::string format_passes(const Match& match);
// "+12.5%", or "" for NaN.
std::string format_change(double change);
// "+1.20 µs".
std::string format_time_change(double change_ns);
// "identical", "2.1e-04", "≥ 2.1e-04", "differs", "NaN or Inf" or "other shape".
std::string format_error(const ValueError& error);
// "[0, 3]: 1.5 → 1.75", or "" where no element is known.
std::string format_largest_difference(const ValueError& error);

// The diff in a few sentences.
struct DiffSummary {
  std::string time;
  std::string passes;
  std::string code;
  std::string values;
  std::vector<std::string> notes;  // What to bear in mind: other inputs or weights, an incomplete capture.
};

DiffSummary summarise(const Readers& readers, const Diff& diff);

struct Gate {
  enum class Outcome { Passed, Failed, Unjudged };
  Outcome outcome = Outcome::Passed;
  std::string reason;
};
std::string_view name_of(Gate::Outcome outcome);

// Fails where the whole, or a match that matters, is slower by more than the noise and by more than `percent`.
// Never passes a run that failed or left work out.
Gate time_gate(const Readers& readers, const Diff& diff, double percent);
// Fails where a computed tensor's error exceeds the tolerance that the diff was made with.
Gate value_gate(const Readers& readers, const Diff& diff);

}  // namespace wg::capture
