// What fills a run's wall time: in each iteration, and for the time in which no pass runs, by cause and by line.
#pragma once

#include "capture/analysis/time/host_activity.h"
#include "capture/analysis/time/iterations.h"

namespace wg::capture {

struct Stretches {
  int64_t count = 0;
  double total_ns = 0;
  double longest_ns = 0;
  Id pass = 0;  // The one that follows the longest, or else the last.

  void add(double duration_ns, Id next_pass);
  void add(const Stretches& other);
};

// The time of one use other than computing that one place in the program is to blame for.
struct TimeSink {
  TimeUse use = TimeUse::HostLate;
  bool is_long = false;     // Whether its gaps last kLongGapNs or more.
  bool is_bounded = false;  // Whether the cause is only known to lie before the stack, which is the next pass's.
  Id stack = 0;
  std::string name;      // Of the copy or the call, or else of the next pass's kernel.
  Id earlier_stack = 0;  // Of the pass before the longest gap.
  Stretches time;
  double bytes = 0;  // Of copies.
  bool is_pageable = false;
};

// By TimeUse.
using TimeParts = std::array<double, kTimeUseCount>;

// A gap lies between two undisturbed passes, when no queue has a pass, a copy or a fill.
struct Gaps {
  // Beside Iterations::all. A moment counts towards the pass that runs then, or else the next to start.
  std::vector<TimeParts> parts;
  // Of the iterations that are set apart. Without any, the gaps where the program comes for the first time.
  Stretches start_up;
  std::vector<TimeSink> sinks;  // The rest of the gaps, and the copies and collectives that no computing hides.

  double busy_ns = 0;         // While some undisturbed pass runs, of any process.
  double judged_busy_ns = 0;  // The part of that which is not set apart.
  int64_t judged_passes = 0;
  int64_t judged_calls = 0;  // That submitted them.
  int64_t late_kernels = 0;  // Those that first run in the second half of the passes.

  // All that is not set apart.
  double judged_span_ns() const;
};

// From the capture's index, or else from all the run's passes and events.
Gaps find_gaps(const Reader& reader, Id run, const Progress& progress = no_progress);
Gaps find_gaps(const Reader& reader, Id run, const Iterations& iterations, const Progress& progress = no_progress);
// The one whose iterations these are. Nothing stands for all.
std::optional<Id> judged_process(const Iterations& iterations);
// `host` is of the judged process.
Gaps measure_gaps(const Reader& reader, Id run, const Timeline& timeline, const Iterations& iterations,
                  HostActivity& host, const Progress& progress);
void add_to_index(IndexFile& index, Id run, const Gaps& gaps);

// The user's line to blame, or empty. For data loading, it is the one that asks for the batch.
std::string source_of(const Reader& reader, const TimeSink& sink);

}  // namespace wg::capture
