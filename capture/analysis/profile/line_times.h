// A profile by the lines of the user's files.
#pragma once

#include "capture/analysis/profile/places.h"
#include "capture/analysis/profile/profile.h"

namespace wg::capture {

struct LineCost {
  double passes = 0;
  double total_ns = 0;  // With what it calls, as are the passes.
  double self_ns = 0;   // Where it is the innermost of the user's lines.
  double backward_ns = 0;
  PassSum heaviest;  // Among its own passes, if it has any.
  size_t frame = 0;  // Its place among that sum's user's frames.
};

// By file and line.
using LineCosts = std::map<std::string, std::map<int64_t, LineCost>>;

LineCosts line_costs(ProgramPlaces& places, const Profile& profile, const Progress& progress = no_progress);

// The stack of the operator whose gradient the pass computes, as far as the profile's passes show it. It is the pass's
// own where the capture gave it the forward one's, and 0 for a forward pass.
Id forward_stack(ProgramPlaces& places, const Profile& profile, const Pass& pass);

}  // namespace wg::capture
