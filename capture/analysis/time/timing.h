// Where the time went: figures for each step and group over the undisturbed passes of a capture.
#pragma once

#include "capture/analysis/time/totals.h"
#include "engine/base/progress.h"

namespace wg::capture {

class IndexFile;

// All zeros where there are no samples.
struct Distribution {
  int64_t count = 0;
  double median_ns = 0;
  double spread_ns = 0;  // The interquartile range.
  double min_ns = 0;
  double max_ns = 0;
};

// Quartiles are interpolated linearly, as NumPy's are. The samples are left in another order.
Distribution distribution_of(std::span<int64_t> samples_ns);

// The passes that share a launch: where there are steps, one step in all the runs.
struct StepTiming {
  Id launch = 0;
  Id group = 0;
  int64_t step = 0;
  Id pass = 0;          // One that stands for the step: of the values run, where there is one.
  Distribution time;    // Of one pass.
  double total_ns = 0;  // The median over the runs of its passes' sum.
  double share = 0;     // From 0 to 1.
};

struct GroupTiming {
  Id group = 0;
  Id pass = 0;                // That of its first step.
  std::vector<size_t> steps;  // Indices into Timing::steps.
  Distribution time;          // Of its passes' sum in each run.
  double share = 0;
  double bytes_per_second = 0;  // 0 where unknown, as is the next.
  double flops_per_second = 0;
};

struct Timing {
  std::vector<StepTiming> steps;    // In order of execution, as are the groups.
  std::vector<GroupTiming> groups;  // Those that have a pass.
  Distribution uninstrumented;      // Whole runs with no instrumentation.
  Distribution timed;               // Whole runs with a timestamp to a pass, or recorded ones.
  double total_ns = 0;              // The sum of the groups' medians.
  // How much longer a timed run takes than an uninstrumented one: 0.25 is a quarter. Needs both kinds, and a pass.
  std::optional<double> disturbance;
  Id typical_run = 0;
  bool has_repeats = false;  // As the function below says.
  // Over the passes of the typical run.
  LaunchTotals by_launch;
  Totals whole;
  Id first_unfinished = 0;  // The first that has no time at all.

  std::vector<size_t> step_by_launch;  // Indices into the steps; launch i is element i - 1.

  // Null for a launch that never ran.
  const StepTiming* step_of(Id launch) const;
};

// The timed or recorded run of median length, or else any with passes; 0 where there is none.
Id typical_run(const Reader& reader);
// Whether the same work was run several times. A step then stands for its pass in each run, and one run has the values
// of all. In a single run, each pass has its own time and values.
bool has_repeats(const Reader& reader);
// Whether the times of its undisturbed passes enter the figures.
bool is_measured(const Run& run);

// Run by run.
void for_all_passes(const Reader& reader, const Progress& progress, const std::function<void(const Pass&)>& visit);

// A sum for each run that has a sample. The samples come run by run.
struct RunSums {
  Id run = 0;
  std::vector<int64_t> sums_ns;

  void add(const Pass& pass);
};

// "41.2 µs", "41.2 µs (disturbed)", or "no time" for a pass that never finished.
std::string describe_time(int64_t duration_ns, bool disturbed);

// From the capture's index, or else from all its passes.
Timing analyse_timing(const Reader& reader, const Progress& progress = no_progress);
// The same from the passes, and as it lies in an index.
Timing measure_timing(const Reader& reader, const Progress& progress);
void add_to_index(IndexFile& index, const Timing& timing);

// The duration of each undisturbed pass of the launch, in order.
std::vector<int64_t> launch_samples_ns(const Reader& reader, Id launch, const Progress& progress = no_progress);

}  // namespace wg::capture
