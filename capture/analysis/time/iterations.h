// The turns of a program's main loop, such as its training steps.
#pragma once

#include "capture/analysis/time/timing.h"

namespace wg::capture {

struct Iteration {
  Id first_pass = 0;
  Id last_pass = 0;
  int64_t pass_count = 0;
  int64_t wall_ns = 0;  // From the end of all earlier passes, or else its own start, to the end of its last.
  bool is_warm_up = false;
};

struct Iterations {
  enum class Basis { None, Optimiser, Ranges, LaunchOrder };

  Basis basis = Basis::None;
  std::vector<Iteration> all;  // In order. Passes after the last one belong to none.

  // An index into `all`.
  std::optional<size_t> holding(Id pass) const;
  // Warm-up comes first, so these are the last ones.
  std::span<const Iteration> steady() const;
};

// "the optimiser's steps".
std::string_view describe(Iterations::Basis basis);

// By the first of these that gives two or more: the optimiser's steps, numbered ranges such as "step 7", or the
// repeating order of launches. Where several processes have passes, by those of the one with the most.
Iterations find_iterations(const Reader& reader, const Timing& timing, const Progress& progress = no_progress);

}  // namespace wg::capture
