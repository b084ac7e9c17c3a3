// The passes, labels and events of one run, and what of them to draw in a viewport.
#pragma once

#include <atomic>

#include "capture/analysis/time/totals.h"
#include "capture/analysis/time/track.h"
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
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t count = 1;
  TimelinePass longest;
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

// Immutable, and small however long the run: the spans stay in an index, the capture's own or else a temporary one.
// Queries that take a viewport are quick enough to paint from. None throws: what is damaged is left out.
class Timeline {
 public:
  static constexpr int kMostLabelDepths = 256;
  static constexpr size_t kMostLanes = 65536;

  struct Lane {
    int64_t number = 0;
    Queue queue;
    int label_depths = 0;
  };
  using Filter = Track::Filter;  // Its numbers are the ids of passes.
  using VisitPass = std::function<void(const TimelinePass&)>;
  using VisitMark = std::function<void(const TimelineMark&)>;

  Timeline() = default;
  Timeline(const Reader& reader, Id run, const Progress& progress = no_progress);
  // Builds it in that index, where it also leaves all that the constructor above needs.
  Timeline(const Reader& reader, Id run, std::shared_ptr<IndexFile> index, const Progress& progress);

  int64_t start_ns() const { return start_ns_; }
  int64_t end_ns() const { return end_ns_; }
  // Those that have anything to show: the devices' first, and then the host's.
  const std::vector<Lane>& lanes() const { return lanes_; }
  // Ids count in order of submission. With no passes, the last is before the first.
  Id first_pass() const { return first_pass_; }
  Id last_pass() const { return last_pass_; }

  // Whether any query so far has had to leave something out.
  bool is_damaged() const { return *is_damaged_; }
  void require_whole() const;

  std::vector<TimelineBlock> blocks(const Viewport& viewport, size_t lane = 0) const;
  std::vector<TimelineMark> events(const Viewport& viewport, size_t lane) const;
  std::vector<TimelineMark> labels(const Viewport& viewport, size_t lane, int depth) const;

  // Lane by lane.
  void for_each_pass(const Filter& filter, const VisitPass& visit) const;
  void for_each_event(const VisitMark& visit) const;
  // In order of start: all passes, or all that one lane holds. There, a label comes before what starts with it.
  void walk_passes(const VisitPass& visit) const;
  void walk_lane(size_t lane, const VisitPass& visit_pass, const VisitMark& visit_mark) const;

  // From one id to another, both included, in order of id.
  std::vector<TimelinePass> passes(Id first, Id last) const;
  std::optional<TimelinePass> find_pass(Id pass) const;
  std::optional<TimelinePass> first_pass_of_launch(Id launch) const;
  std::optional<TimelinePass> first_pass_of_call(int64_t correlation) const;
  // The host's call that submitted the pass.
  std::optional<TimelineMark> call_of(const TimelinePass& pass) const;

  // Over the passes that lie in the range, wholly or in part.
  LaunchTotals totals_between(double start_ns, double end_ns) const;
  // The launches with such a pass, in order of id.
  std::vector<Id> launches_between(double start_ns, double end_ns) const;

 private:
  struct Tracks {
    Track passes;
    Track events;
    std::vector<Track> labels;
  };
  class Builder;
  void pack(Packer& packer) const;
  void unpack(const Reader& reader, Unpacker& unpacker);
  void guarded(const std::function<void()>& query) const;
  void merge(const std::vector<const Track*>& tracks, const std::function<void(size_t, const Span&)>& visit) const;
  TimelineMark mark_of(const Track::Fold& fold, size_t lane) const;
  std::vector<TimelineMark> marks_of(const Track& track, const Viewport& viewport, size_t lane) const;

  std::shared_ptr<IndexFile> index_;
  std::shared_ptr<std::atomic<bool>> is_damaged_ = std::make_shared<std::atomic<bool>>(false);
  std::vector<Lane> lanes_;
  std::vector<Tracks> tracks_;
  std::vector<Id> first_passes_;                            // By launch.
  std::vector<std::pair<std::string, std::string>> texts_;  // A name and a kind.
  Id first_pass_ = 1;
  Id last_pass_ = 0;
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
