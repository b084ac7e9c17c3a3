// Time gained and lost between two captures, and how much of it chance explains.
#pragma once

#include "capture/analysis/diff/alignment.h"

namespace wg::capture {

// Noise cannot be estimated from fewer runs, or pairs of passes, than this.
inline constexpr int64_t kLeastSamples = 3;

enum class TimeVerdict { Unknown, Same, Slower, Faster, Added, Removed };
std::string_view name_of(TimeVerdict verdict);

struct TimeChange {
  Both<double> time_ns{};  // In one run. 0 where the side has no undisturbed pass.
  double noise_ns = 0;     // A change this large can be chance. With too few samples, it is only the floor.
  double share = 0;        // Of the time of all passes, on the side where that is more.
  TimeVerdict verdict = TimeVerdict::Unknown;
  double stalls_ns = 0;  // In a single run: how much more of B's time than of A's was left out as stalls.

  double change_ns() const { return time_ns[kB] - time_ns[kA]; }
  // 0.25 is a quarter slower. NaN unless both sides have a time.
  double change() const { return time_ns[kA] > 0 && time_ns[kB] > 0 ? change_ns() / time_ns[kA] : NAN; }
  bool is_significant() const { return verdict != TimeVerdict::Unknown && verdict != TimeVerdict::Same; }
};

struct TimeDiff {
  bool is_latency = false;  // Whether the whole is that of uninstrumented runs, or else the sum of the passes.
  TimeChange whole;
  std::optional<TimeChange> iteration;  // The wall time of a steady one, where both captures have them.
  std::vector<TimeChange> matches;      // Beside Alignment::matches.
  // Indices of the matches: those that lost significant time, most first; those that gained it; then the rest.
  std::vector<size_t> ranking;
};

TimeDiff diff_time(const Readers& readers, const Alignment& alignment, const PassPairs& passes,
                   const Progress& progress = no_progress);

}  // namespace wg::capture
