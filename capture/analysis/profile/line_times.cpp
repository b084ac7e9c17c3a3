#include "capture/analysis/profile/line_times.h"

#include <algorithm>
#include <set>

namespace wg::capture {

LineCosts line_costs(ProgramPlaces& places, const Profile& profile, const Progress& progress) {
  LineCosts costs;
  for (int64_t done = 0; const PassSum& sum : profile.sums) {
    progress("Summing by line", done++, std::ssize(profile.sums));
    const Stack& frames = places.frames_of(sum.stack);
    const bool is_backward = places.path_of(sum.scope).is_backward;
    std::set<const LineCost*> counted_lines;  // A recursive function has a line on the stack many times.
    for (size_t frame = 0; frame < frames.size(); ++frame) {
      if (frames[frame].line == 0) continue;
      LineCost& cost = costs[frames[frame].file][frames[frame].line];
      if (!counted_lines.insert(&cost).second) continue;
      cost.passes += sum.passes;
      cost.total_ns += sum.time_ns;
      if (frame == 0) cost.self_ns += sum.time_ns;
      if (is_backward) cost.backward_ns += sum.time_ns;
      const bool is_heavier =
          std::pair(frame == 0, profile.weight_of(sum)) > std::pair(cost.frame == 0, profile.weight_of(cost.heaviest));
      if (cost.heaviest.launch != 0 && !is_heavier) continue;
      cost.heaviest = sum;
      cost.frame = frame;
    }
  }
  return costs;
}

Id forward_stack(ProgramPlaces& places, const Profile& profile, const Pass& pass) {
  const ScopePath path = places.path_of(pass.scope);
  if (path.forward == 0) return 0;
  const Stack& own = places.frames_of(pass.stack);
  const bool is_written_in_python = std::ranges::count(own, "backward", &Frame::function) > 0;
  if (!own.empty() && !is_written_in_python) return pass.stack;
  const ShownScope* forward = places.path_of(path.forward).innermost;
  for (const PassSum& sum : profile.sums) {
    const ScopePath other = places.path_of(sum.scope);
    if (other.is_backward || sum.stack == 0) continue;
    for (const ShownScope* scope = other.innermost; scope != nullptr; scope = scope->outer) {
      if (scope == forward) return sum.stack;
    }
  }
  return 0;
}

}  // namespace wg::capture
