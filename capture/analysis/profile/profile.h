// The passes of a typical stretch of a capture, or of a range of its time, summed by where they came from.
#pragma once

#include "capture/analysis/time/iterations.h"
#include "capture/analysis/time/timeline.h"
#include "capture/analysis/time/timing.h"

namespace wg::capture {

// The passes of one launch that have one scope and one stack.
struct PassSum {
  Id scope = 0;
  Id stack = 0;
  Id launch = 0;
  double passes = 0;
  double time_ns = 0;  // Of those that are undisturbed.
  Id pass = 0;         // The longest, from the typical iteration where that has one.
};

struct Profile {
  // What the figures are of: all passes, the mean of some steady iterations, the median of the runs, or a range.
  enum class Extent { Whole, Iteration, Run, Range };

  Extent extent = Extent::Whole;
  int64_t iterations = 0;  // That the mean is of.
  double total_ns = 0;
  std::vector<PassSum> sums;

  // Where no pass has a true time, passes are counted.
  double weight_of(const PassSum& sum) const { return total_ns > 0 ? sum.time_ns : sum.passes; }
};

// "the mean of 9 steady iterations", "all passes".
std::string describe_extent(const Profile& profile);

// Of the last steady iterations, the one of median length. Null where none is set apart as steady.
const Iteration* typical_iteration(const Iterations& iterations);
// From the end of the earlier passes to the end of its last. Both are 0 where the timeline lacks its passes.
std::pair<int64_t, int64_t> span_of(const Timeline& timeline, const Iteration& iteration);

// It reads no more than the last steady iterations, where there are any.
Profile typical_profile(const Reader& reader, const Timing& timing, const Iterations& iterations,
                        const Progress& progress = no_progress);
// Of the passes that lie in the range, wholly or in part.
Profile profile_between(const Reader& reader, const Timing& timing, const Timeline& timeline, double start_ns,
                        double end_ns, const Progress& progress = no_progress);

// Those passes with their scopes and stacks, in order of id.
void read_passes_between(const Reader& reader, const Timeline& timeline, double start_ns, double end_ns,
                         const Progress& progress, const std::function<void(const Pass&)>& visit);

}  // namespace wg::capture
