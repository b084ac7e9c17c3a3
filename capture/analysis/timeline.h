// The passes, labels and events of one run, and what of them to draw in a viewport.
#pragma once

#include <array>

#include "capture/analysis/totals.h"
#include "capture/analysis/track.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct TimelinePass {
  Id id = 0;
  Id launch = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t correlation = 0;
  uint32_t lane = 0;  // An index into Timeline::lanes().
  bool disturbed = false;
};

// One pass, or several that are too narrow to tell apart.
struct TimelineBlock {
  size_t lane = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t count = 1;
  Id pass = 0;  // The longest of them.
  Id launch = 0;
};

// A label or an event, or likewise several, with the name of the longest. Its text lives as long as the timeline.
struct TimelineMark {
  size_t lane = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t count = 1;
  std::string_view name;
  std::string_view kind;  // Empty for a label.
  int64_t bytes = 0;
  int64_t correlation = 0;
};

// Immutable. Building one reads the file; its queries do not, and those that take a viewport are quick enough to paint
// from.
class Timeline {
 public:
  static constexpr int kMostLabelDepths = 4;

  struct Lane {
    Queue queue;
    int label_depths = 0;
  };

  Timeline() = default;
  Timeline(const Reader& reader, Id run, const Progress& progress = no_progress);

  int64_t start_ns() const { return start_ns_; }
  int64_t end_ns() const { return end_ns_; }
  // Those that have anything to show: the devices' first, and then the host's.
  const std::vector<Lane>& lanes() const { return lanes_; }

  std::vector<TimelineBlock> blocks(const Viewport& viewport, size_t lane = 0) const;
  std::vector<TimelineMark> events(const Viewport& viewport, size_t lane) const;
  std::vector<TimelineMark> labels(const Viewport& viewport, size_t lane, int depth) const;

  // In order of id, which is that of submission.
  const std::vector<TimelinePass>& passes() const { return passes_; }
  // These three are null where the run has no such pass.
  const TimelinePass* find_pass(Id pass) const;
  const TimelinePass* first_pass_of_launch(Id launch) const;
  const TimelinePass* first_pass_of_call(int64_t correlation) const;
  // The host's call that submitted the pass.
  std::optional<TimelineMark> call_of(const TimelinePass& pass) const;

  // Over the passes that lie in the range, wholly or in part.
  LaunchTotals totals_between(double start_ns, double end_ns) const;
  // The launches with such a pass, in order of id.
  std::vector<Id> launches_between(double start_ns, double end_ns) const;

 private:
  struct Mark {
    int64_t start_ns;
    int64_t duration_ns;
    int64_t bytes;
    int64_t correlation;
    uint32_t lane;
    uint32_t text;  // An index into texts_.
  };
  struct Tracks {
    Track passes;
    Track events;
    std::array<Track, kMostLabelDepths> labels;
  };
  class Builder;
  TimelineMark mark_of(const Track::Fold& fold) const;
  std::vector<TimelineMark> marks_of(const Track& track, const Viewport& viewport) const;

  std::vector<Lane> lanes_;
  std::vector<Tracks> tracks_;
  std::vector<TimelinePass> passes_;
  std::vector<Id> first_passes_;  // By launch.
  std::vector<Mark> marks_;
  std::vector<std::pair<std::string, std::string>> texts_;  // A name and a kind.
  std::vector<std::pair<int64_t, size_t>> calls_;           // The host's marks, in order of correlation.
  int64_t start_ns_ = 0;
  int64_t end_ns_ = 0;
};

inline bool lies_between(const TimelinePass& pass, double start_ns, double end_ns) {
  return static_cast<double>(pass.start_ns + pass.duration_ns) >= start_ns &&
         static_cast<double>(pass.start_ns) <= end_ns;
}

// The capture's name for it, or else "queue 2".
Queue queue_of(const Reader& reader, int64_t number);

}  // namespace wg::capture
