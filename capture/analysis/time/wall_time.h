// What fills each iteration's wall time, and before which lines the device stands idle.
#pragma once

#include <array>

#include "capture/analysis/time/gaps.h"
#include "capture/analysis/time/iterations.h"

namespace wg::capture {

// By TimeUse.
using TimeParts = std::array<double, kTimeUses.size()>;

// Idle time of one cause that ends when one line's pass starts.
struct IdleLine {
  TimeUse cause = TimeUse::HostLate;
  std::string line;  // Or the kernel's name, where the pass has no stack.
  Id pass = 0;       // After the longest such gap.
  double total_ns = 0;
  double longest_ns = 0;
};

struct WallTime {
  // For each iteration. A moment counts towards that of the pass which runs then, or else of the next to start.
  std::vector<TimeParts> parts;
  std::vector<IdleLine> idle;  // Over the steady iterations, the most first.
};

WallTime account_wall_time(const Reader& reader, Id run, const Iterations& iterations,
                           const Progress& progress = no_progress);

}  // namespace wg::capture
