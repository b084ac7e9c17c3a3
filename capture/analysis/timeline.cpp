#include "capture/analysis/timeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace wg::capture {

Queue queue_of(const Reader& reader, int64_t number) {
  Queue queue = number >= 0 && number < std::ssize(reader.queues()) ? reader.queues()[number] : Queue();
  if (queue.name.empty()) queue.name = fmt::format("queue {}", number);
  return queue;
}

class Timeline::Builder {
 public:
  Builder(Timeline& timeline, const Reader& reader, const Progress& progress)
      : timeline_(timeline), reader_(reader), progress_(progress) {}

  void add(const Pass& pass) {
    const uint32_t lane = enter(pass);
    timeline_.tracks_[lane].passes.add(pass.start_ns, pass.duration_ns, timeline_.passes_.size());
    timeline_.passes_.push_back(
        {pass.id, pass.launch, pass.start_ns, pass.duration_ns, pass.correlation, lane, pass.disturbed});
    if (Id& first = timeline_.first_passes_[pass.launch - 1]; first == 0) first = pass.id;
  }

  void add(const Event& event) {
    const uint32_t lane = enter(event);
    timeline_.tracks_[lane].events.add(event.start_ns, event.duration_ns, timeline_.marks_.size());
    if (event.correlation != 0 && timeline_.lanes_[lane].queue.is_host)
      timeline_.calls_.emplace_back(event.correlation, timeline_.marks_.size());
    timeline_.marks_.push_back(
        {event.start_ns, event.duration_ns, event.bytes, event.correlation, lane, text_of(event.name, event.kind)});
  }

  void add(const Label& label) {
    if (label.depth < 0 || label.depth >= kMostLabelDepths) return;
    const uint32_t lane = enter(label);
    int& depths = timeline_.lanes_[lane].label_depths;
    depths = std::max(depths, static_cast<int>(label.depth) + 1);
    timeline_.tracks_[lane].labels[label.depth].add(label.start_ns, label.duration_ns, timeline_.marks_.size());
    timeline_.marks_.push_back({label.start_ns, label.duration_ns, 0, 0, lane, text_of(label.name, {})});
  }

  void finish() {
    sort_lanes();
    std::ranges::sort(timeline_.calls_);
    for (Tracks& tracks : timeline_.tracks_) {
      tracks.passes.index();
      tracks.events.index();
      for (Track& track : tracks.labels) track.index();
    }
  }

 private:
  // Widens the timeline to hold the record, and returns its lane.
  uint32_t enter(const auto& record) {
    constexpr int64_t kRecordsPerReport = 16384;
    if (count_ % kRecordsPerReport == 0) progress_("Reading the timeline", count_, 0);
    if (count_++ == 0) timeline_.start_ns_ = timeline_.end_ns_ = record.start_ns;
    timeline_.start_ns_ = std::min(timeline_.start_ns_, record.start_ns);
    timeline_.end_ns_ = std::max(timeline_.end_ns_, record.start_ns + record.duration_ns);
    const auto [lane, is_new] = lanes_.try_emplace(record.queue, static_cast<uint32_t>(lanes_.size()));
    if (is_new) {
      timeline_.lanes_.push_back({queue_of(reader_, record.queue)});
      timeline_.tracks_.emplace_back();
    }
    return lane->second;
  }

  uint32_t text_of(const std::string& name, const std::string& kind) {
    const auto [text, is_new] = texts_.try_emplace({name, kind}, static_cast<uint32_t>(texts_.size()));
    if (is_new) timeline_.texts_.push_back(text->first);
    return text->second;
  }

  void sort_lanes() {
    std::vector<uint32_t> places(lanes_.size());
    std::vector<Lane> lanes;
    std::vector<Tracks> tracks;
    for (const bool is_host : {false, true}) {
      for (const auto& [queue, lane] : lanes_) {
        if (timeline_.lanes_[lane].queue.is_host != is_host) continue;
        places[lane] = static_cast<uint32_t>(lanes.size());
        lanes.push_back(timeline_.lanes_[lane]);
        tracks.push_back(std::move(timeline_.tracks_[lane]));
      }
    }
    timeline_.lanes_ = std::move(lanes);
    timeline_.tracks_ = std::move(tracks);
    for (TimelinePass& pass : timeline_.passes_) pass.lane = places[pass.lane];
    for (Mark& mark : timeline_.marks_) mark.lane = places[mark.lane];
  }

  Timeline& timeline_;
  const Reader& reader_;
  const Progress& progress_;
  int64_t count_ = 0;
  std::map<int64_t, uint32_t> lanes_;  // By queue.
  std::map<std::pair<std::string, std::string>, uint32_t> texts_;
};

Timeline::Timeline(const Reader& reader, Id run, const Progress& progress) : first_passes_(reader.launches().size()) {
  Builder builder(*this, reader, progress);
  reader.for_each_pass(run, [&](const Pass& pass) { builder.add(pass); });
  reader.for_each_event(run, [&](const Event& event) { builder.add(event); });
  for (const Label& label : reader.labels(run)) builder.add(label);
  builder.finish();
}

std::vector<TimelineBlock> Timeline::blocks(const Viewport& viewport, size_t lane) const {
  std::vector<TimelineBlock> blocks;
  for (const Track::Fold& fold : tracks_.at(lane).passes.fold(viewport))
    blocks.push_back({lane, fold.start_ns, fold.end_ns, fold.count, passes_[fold.item].id, passes_[fold.item].launch});
  return blocks;
}

TimelineMark Timeline::mark_of(const Track::Fold& fold) const {
  const Mark& mark = marks_[fold.item];
  const auto& [name, kind] = texts_[mark.text];
  return {mark.lane, fold.start_ns, fold.end_ns, fold.count, name, kind, mark.bytes, mark.correlation};
}

std::vector<TimelineMark> Timeline::marks_of(const Track& track, const Viewport& viewport) const {
  std::vector<TimelineMark> marks;
  for (const Track::Fold& fold : track.fold(viewport)) marks.push_back(mark_of(fold));
  return marks;
}

std::vector<TimelineMark> Timeline::events(const Viewport& viewport, size_t lane) const {
  return marks_of(tracks_.at(lane).events, viewport);
}

std::vector<TimelineMark> Timeline::labels(const Viewport& viewport, size_t lane, int depth) const {
  return marks_of(tracks_.at(lane).labels.at(depth), viewport);
}

const TimelinePass* Timeline::find_pass(Id pass) const {
  const auto found = std::ranges::lower_bound(passes_, pass, {}, &TimelinePass::id);
  return found != passes_.end() && found->id == pass ? &*found : nullptr;
}

const TimelinePass* Timeline::first_pass_of_launch(Id launch) const {
  return launch >= 1 && launch <= std::ssize(first_passes_) ? find_pass(first_passes_[launch - 1]) : nullptr;
}

const TimelinePass* Timeline::first_pass_of_call(int64_t correlation) const {
  const auto found = std::ranges::find(passes_, correlation, &TimelinePass::correlation);
  return correlation != 0 && found != passes_.end() ? &*found : nullptr;
}

std::optional<TimelineMark> Timeline::call_of(const TimelinePass& pass) const {
  const auto call = std::ranges::lower_bound(calls_, std::pair(pass.correlation, size_t{0}));
  if (call == calls_.end() || call->first != pass.correlation) return std::nullopt;
  const Mark& mark = marks_[call->second];
  return mark_of({mark.start_ns, mark.start_ns + mark.duration_ns, 1, call->second});
}

LaunchTotals Timeline::totals_between(double start_ns, double end_ns) const {
  LaunchTotals totals(first_passes_.size());
  for (const TimelinePass& pass : passes_) {
    if (lies_between(pass, start_ns, end_ns)) totals[pass.launch - 1].add(pass.id, pass.duration_ns, pass.disturbed);
  }
  return totals;
}

std::vector<Id> Timeline::launches_between(double start_ns, double end_ns) const {
  std::vector<Id> launches;
  for (Id launch = 1; const Totals& totals : totals_between(start_ns, end_ns)) {
    if (totals.passes > 0) launches.push_back(launch);
    ++launch;
  }
  return launches;
}

}  // namespace wg::capture
