// Tells the passes at which a program with no iterations may still be loading, planning and compiling.
#pragma once

#include <map>

#include "capture/analysis/time/timeline.h"

namespace wg::capture {

// A place is a kernel and grid that follows another. It is new at its first visit; and since a network's first step
// comes to a place once for each layer, also in the first tenth of its visits, for as long as new kernels keep coming.
class NewPlaces {
 public:
  NewPlaces(const Reader& reader, const Timeline& timeline);

  // How many kernels first run in the second half of the passes.
  int64_t late_kernels() const { return late_kernels_; }
  // Takes the passes in order of time.
  bool is_new(const TimelinePass& pass);

 private:
  struct Visits {
    int64_t all = 0;
    int64_t so_far = 0;
  };

  Visits& visits_at(const TimelinePass& pass);

  std::vector<size_t> shapes_;                    // By launch.
  std::vector<std::map<size_t, Visits>> places_;  // By shape, and the one before it.
  size_t last_shape_ = SIZE_MAX;
  int64_t late_kernels_ = 0;
  int64_t early_passes_left_ = 0;
};

}  // namespace wg::capture
