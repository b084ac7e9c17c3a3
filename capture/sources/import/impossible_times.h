// Finds kernels whose times a profiler has got wrong, as when a timestamp was lost or a counter wrapped.
#pragma once

#include "capture/sources/import/record_sorter.h"

namespace wg::capture {

// A stream runs its kernels in order, so one cannot last far beyond the end of a later one.
class ImpossibleTimes {
 public:
  struct Run {
    int64_t lane = 0;
    int64_t stream = 0;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    int64_t correlation = 0;
    int64_t place = 0;
  };

  // In order of start.
  void add(const Run& run) { runs_.add({run.lane, run.stream})(run); }
  // The places of those that do so, ascending.
  std::vector<int64_t> finish();

 private:
  RecordSorter runs_;
};

}  // namespace wg::capture
