// Findings on performance: why a run takes as long as it does, and how much of it each cause could give back.
#pragma once

#include "capture/analysis/time/timing.h"

namespace wg::capture {

struct Bottleneck {
  // "launch_bound", "idle", "waits", "copies", "memory_bound", "arithmetic_bound", "few_blocks", "spills",
  // "low_occupancy" or "below_ceilings"; or last and with nothing at stake, "start_up".
  std::string kind;
  double at_stake_ns = 0;  // The most that one run could gain. No time is at stake in two of them.
  std::string title;       // Plain text, as are the sentences after it.
  std::string evidence;
  std::string advice;
  // The worst case.
  Id pass = 0;
  Id launch = 0;
  bool is_on_roofline = false;
};

// A few, with the most at stake first. docs/roofline.md has the thresholds.
std::vector<Bottleneck> list_bottlenecks(const Reader& reader, const Timing& timing,
                                         const Progress& progress = no_progress);

}  // namespace wg::capture
