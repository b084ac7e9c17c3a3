#include "capture/analysis/profile/label_places.h"

#include <algorithm>

namespace wg::capture {

std::map<std::string, LabelPlace> label_places(const Reader& reader, const Timeline& timeline, Id run, int64_t from_ns,
                                               const Progress& progress) {
  std::map<int64_t, size_t> lanes;
  for (const Timeline::Lane& lane : timeline.lanes()) lanes.emplace(lane.number, lanes.size());
  const auto distance = [from_ns](const LabelPlace& place) {
    return std::pair(place.start_ns < from_ns, std::abs(place.start_ns - from_ns));
  };
  std::map<std::string, LabelPlace> places;
  if (run == 0) return places;
  reader.for_each_label(run, [&](const Label& label) {
    progress("Reading the labels", 0, 0);
    const auto lane = lanes.find(label.queue);
    if (lane == lanes.end()) return;
    const LabelPlace place{lane->second,
                           static_cast<int>(std::clamp<int64_t>(label.depth, 0, Timeline::kMostLabelDepths - 1)),
                           label.start_ns, label.start_ns + label.duration_ns};
    LabelPlace& known = places.try_emplace(label.name, place).first->second;
    if (distance(place) < distance(known)) known = place;
  });
  return places;
}

std::optional<TimelinePass> longest_pass_in(const Timeline& timeline, size_t lane, int64_t start_ns, int64_t end_ns) {
  // Of calls that lie closer than this many parts of the time, only one is followed.
  constexpr int kParts = 600;
  const Viewport viewport{static_cast<double>(start_ns), static_cast<double>(std::max(end_ns, start_ns + 1)), kParts};
  const auto starts_inside = [&](int64_t time_ns) { return time_ns >= start_ns && time_ns < end_ns; };
  std::optional<TimelinePass> longest;
  const auto offer = [&](const TimelinePass& pass) {
    if (!longest || std::pair(!pass.disturbed, pass.duration_ns) > std::pair(!longest->disturbed, longest->duration_ns))
      longest = pass;
  };
  for (const TimelineBlock& block : timeline.blocks(viewport, lane)) {
    if (starts_inside(block.longest.start_ns)) offer(block.longest);
  }
  if (!timeline.lanes().at(lane).queue.is_host) return longest;
  for (const TimelineMark& call : timeline.events(viewport, lane)) {
    if (call.correlation != 0 && starts_inside(call.start_ns))
      timeline.for_each_pass({.correlation = call.correlation}, offer);
  }
  return longest;
}

}  // namespace wg::capture
