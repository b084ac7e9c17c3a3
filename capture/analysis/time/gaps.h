// The time of a run in which the device ran no pass, sorted by cause.
#pragma once

#include <array>
#include <map>

#include "capture/analysis/time/timeline.h"

namespace wg::capture {

// From this length on, a gap is more than a launch or a wait can explain.
inline constexpr int64_t kLongGapNs = 1'000'000;

struct Stretches {
  int64_t count = 0;
  double total_ns = 0;
  double longest_ns = 0;
  Id pass = 0;  // The one that follows the longest, or else the last.

  void add(double duration_ns, Id next_pass);
};

struct Traffic {
  double total_ns = 0;
  double bytes = 0;
};

// A gap lies between two undisturbed passes, when no queue has a pass, a copy or a fill. Each is in one of the five.
struct Gaps {
  Stretches start_up;  // Where the program comes for the first time, which is when it loads, plans and compiles.
  Stretches long_ones;
  Stretches after_waits;     // A wait of the host ends in them.
  Stretches late;            // The host had not yet submitted the next pass.
  Stretches queued;          // It had.
  double allocating_ns = 0;  // Of the long ones, while the host allocates or frees memory.

  // Copies and fills, as far as no pass hides them. In a program that repeats itself, those of start-up are left out.
  Stretches copies;
  std::map<std::string, Traffic> traffic;  // The same by name, such as "host to device".

  double busy_ns = 0;        // While some undisturbed pass runs.
  int64_t late_kernels = 0;  // Those that first run in the second half of the passes.

  // All but start-up.
  double working_span_ns() const {
    return busy_ns + copies.total_ns + long_ones.total_ns + after_waits.total_ns + late.total_ns + queued.total_ns;
  }
};

// What a moment between the first pass and the last is spent on.
enum class TimeUse { Compute, Communication, Copies, AfterWait, HostLate, Queued, Disturbed };
inline constexpr std::array kTimeUses{TimeUse::Compute,  TimeUse::Communication, TimeUse::Copies,   TimeUse::AfterWait,
                                      TimeUse::HostLate, TimeUse::Queued,        TimeUse::Disturbed};

// Is given every such moment once, with the pass that runs then or else the next to start.
using TimeObserver = std::function<void(TimeUse use, double duration_ns, const TimelinePass& pass)>;

// From the capture's index, or else from all the run's passes and events.
Gaps find_gaps(const Reader& reader, Id run, const Progress& progress = no_progress);
Gaps measure_gaps(const Reader& reader, const Timeline& timeline, const Progress& progress,
                  const TimeObserver& observe = {});
void add_to_index(IndexFile& index, Id run, const Gaps& gaps);

}  // namespace wg::capture
