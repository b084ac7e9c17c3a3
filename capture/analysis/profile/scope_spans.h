// When the device was at work in each scope: a stretch of passes in a row that share the scope is one span.
#pragma once

#include "capture/analysis/profile/places.h"
#include "capture/analysis/profile/profile.h"

namespace wg::capture {

struct ScopeSpan {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  const ShownScope* scope = nullptr;
  bool is_backward = false;
  Totals totals;
};

// By the number of a queue, and then by depth. Each row is in order of start.
using ScopeSpans = std::map<int64_t, std::vector<std::vector<ScopeSpan>>>;

// It reads each pass in the range. No span goes on into the next iteration.
ScopeSpans scope_spans(const Reader& reader, ProgramPlaces& places, const Timeline& timeline,
                       const Iterations& iterations, double start_ns, double end_ns,
                       const Progress& progress = no_progress);

}  // namespace wg::capture
