#include "capture/analysis/timeline.h"

#include <algorithm>
#include <map>
#include <set>

namespace wg::capture {
namespace {

double real(int64_t time_ns) { return static_cast<double>(time_ns); }

double ns_per_pixel(const Viewport& viewport) {
  return (viewport.end_ns - viewport.start_ns) / std::max(viewport.pixels, 1);
}

}  // namespace

Timeline::Timeline(const Reader& reader, Id run, const Progress& progress) : labels_(reader.labels(run)) {
  constexpr int64_t kPassesPerReport = 16384;
  std::map<int64_t, std::vector<Span>> lanes;
  int64_t start_ns = INT64_MAX;
  int64_t end_ns = INT64_MIN;
  const auto cover = [&](const auto& range) {
    start_ns = std::min(start_ns, range.start_ns);
    end_ns = std::max(end_ns, range.start_ns + range.duration_ns);
  };
  int64_t done = 0;
  reader.for_each_pass(run, [&](const Pass& pass) {
    if (done++ % kPassesPerReport == 0) progress("Reading passes", done, reader.run(run).pass_count);
    lanes[pass.queue].push_back({pass.start_ns, pass.start_ns + pass.duration_ns, 0, pass.id, pass.launch});
    cover(pass);
  });
  for (auto& [queue, lane] : lanes) {
    std::ranges::stable_sort(lane, {}, &Span::start_ns);
    int64_t reach_ns = INT64_MIN;
    for (Span& span : lane) span.reach_ns = reach_ns = std::max(reach_ns, span.end_ns);
    queues_.push_back(queue);
    lanes_.push_back(std::move(lane));
  }
  for (const Label& label : labels_) {
    cover(label);
    label_depths_ = std::max(label_depths_, label.depth + 1);
  }
  if (start_ns <= end_ns) {
    start_ns_ = start_ns;
    end_ns_ = end_ns;
  }
}

std::span<const Timeline::Span> Timeline::between(const std::vector<Span>& lane, double start_ns, double end_ns) {
  const auto first =
      std::partition_point(lane.begin(), lane.end(), [&](const Span& span) { return real(span.reach_ns) < start_ns; });
  return {first,
          std::partition_point(first, lane.end(), [&](const Span& span) { return real(span.start_ns) <= end_ns; })};
}

std::vector<TimelineBlock> Timeline::blocks(const Viewport& viewport) const {
  const double fold_ns = 3 * ns_per_pixel(viewport);
  std::vector<TimelineBlock> blocks;
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    bool folding = false;
    int64_t longest_ns = 0;
    for (const Span& span : between(lanes_[lane], viewport.start_ns, viewport.end_ns)) {
      if (real(span.end_ns) < viewport.start_ns) continue;
      const int64_t duration_ns = span.end_ns - span.start_ns;
      const bool narrow = real(duration_ns) < fold_ns;
      if (!narrow || !folding || real(span.start_ns - blocks.back().start_ns) >= fold_ns) {
        blocks.push_back({lane, span.start_ns, span.end_ns, 1, span.pass, span.launch});
        folding = narrow;
        longest_ns = duration_ns;
        continue;
      }
      TimelineBlock& block = blocks.back();
      block.end_ns = std::max(block.end_ns, span.end_ns);
      ++block.count;
      if (duration_ns > longest_ns) {
        longest_ns = duration_ns;
        block.pass = span.pass;
        block.launch = span.launch;
      }
    }
  }
  return blocks;
}

std::vector<Label> Timeline::labels(const Viewport& viewport) const {
  const double pixel_ns = ns_per_pixel(viewport);
  std::set<std::pair<int64_t, double>> taken;
  std::vector<Label> shown;
  for (const Label& label : labels_) {
    if (real(label.start_ns) > viewport.end_ns || real(label.start_ns + label.duration_ns) < viewport.start_ns)
      continue;
    if (real(label.duration_ns) >= pixel_ns ||
        taken.emplace(label.depth, std::floor(real(label.start_ns) / pixel_ns)).second) {
      shown.push_back(label);
    }
  }
  return shown;
}

std::vector<Id> Timeline::launches_between(double start_ns, double end_ns) const {
  std::set<Id> launches;
  for (const std::vector<Span>& lane : lanes_) {
    for (const Span& span : between(lane, start_ns, end_ns)) {
      if (real(span.end_ns) >= start_ns) launches.insert(span.launch);
    }
  }
  return {launches.begin(), launches.end()};
}

std::optional<TimelineBlock> Timeline::find_launch(Id launch) const {
  std::optional<TimelineBlock> first;
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    const auto span = std::ranges::find(lanes_[lane], launch, &Span::launch);
    if (span != lanes_[lane].end() && (!first || span->start_ns < first->start_ns)) {
      first = {lane, span->start_ns, span->end_ns, 1, span->pass, launch};
    }
  }
  return first;
}

}  // namespace wg::capture
