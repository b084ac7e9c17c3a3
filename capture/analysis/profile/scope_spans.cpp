#include "capture/analysis/profile/scope_spans.h"

#include <algorithm>
#include <utility>

namespace wg::capture {

ScopeSpans scope_spans(const Reader& reader, ProgramPlaces& places, const Timeline& timeline,
                       const Iterations& iterations, double start_ns, double end_ns, const Progress& progress) {
  std::map<int64_t, std::vector<Pass>> by_queue;
  read_passes_between(reader, timeline, start_ns, end_ns, progress,
                      [&](const Pass& pass) { by_queue[pass.queue].push_back(pass); });
  ScopeSpans spans;
  for (auto& [queue, passes] : by_queue) {
    std::ranges::stable_sort(passes, {}, &Pass::start_ns);
    std::vector<std::vector<ScopeSpan>>& rows = spans[queue];
    const bool has_iterations = process_of(reader, queue) == iterations.process;
    size_t open_depths = 0;
    std::optional<size_t> iteration;
    for (const Pass& pass : passes) {
      progress("Finding scopes", 0, 0);
      const ScopePath path = places.path_of(pass.scope);
      const std::vector<const ShownScope*> scopes = path.scopes();
      const std::optional<size_t> own = has_iterations ? iterations.holding(pass.id) : std::nullopt;
      if (std::exchange(iteration, own) != own) open_depths = 0;
      rows.resize(std::max(rows.size(), scopes.size()));
      for (size_t depth = 0; depth < scopes.size(); ++depth) {
        std::vector<ScopeSpan>& row = rows[depth];
        if (depth >= open_depths || row.back().scope != scopes[depth] || row.back().is_backward != path.is_backward) {
          open_depths = 0;
          row.push_back({pass.start_ns, pass.start_ns, scopes[depth], path.is_backward});
        }
        row.back().end_ns = std::max(row.back().end_ns, pass.start_ns + pass.duration_ns);
        row.back().totals.add(pass.id, pass.duration_ns, pass.disturbed);
      }
      open_depths = scopes.size();
    }
  }
  return spans;
}

}  // namespace wg::capture
