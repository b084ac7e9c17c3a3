// Aligns the ranks' clocks by their collectives, which end at the same moment on all of them.
#pragma once

#include <span>

#include "capture/analysis/ranks/job.h"

namespace wg::capture {

// The end of one call on two ranks, each by its own clock.
struct CallEnds {
  int64_t known_ns = 0;
  int64_t own_ns = 0;
};

// The second rank's clock, given the first one's. There must be some ends, in order of time.
Clock fit_clock(std::span<const CallEnds> ends, const Clock& known);

// Gives a clock to each capture that a chain of collectives links to the first one.
void align_clocks(Job& job);

}  // namespace wg::capture
