#include "capture/analysis/time/timeline.h"

#include <algorithm>
#include <queue>

#include "engine/base/error.h"

namespace wg::capture {
namespace {

TimelinePass pass_of(const Span& span, size_t lane) {
  return {span.number,   span.subject, span.start_ns, span.duration_ns, span.correlation, static_cast<uint32_t>(lane),
          span.disturbed};
}

Track::Fold alone(const Span& span) { return {span.start_ns, span.end_ns(), 1, span}; }

}  // namespace

Queue queue_of(const Reader& reader, int64_t number) {
  Queue queue = number >= 0 && number < std::ssize(reader.queues()) ? reader.queues()[number] : Queue();
  if (queue.name.empty()) queue.name = fmt::format("queue {}", number);
  return queue;
}

void Timeline::guarded(const std::function<void()>& query) const {
  try {
    query();
  } catch (const Error& error) {
    if (error.cause() != Cause::BadInput) throw;
    *is_damaged_ = true;
  }
}

void Timeline::require_whole() const {
  if (is_damaged()) throw bad_input("the capture is damaged: a part of its index cannot be read");
}

std::vector<TimelineBlock> Timeline::blocks(const Viewport& viewport, size_t lane) const {
  std::vector<TimelineBlock> blocks;
  guarded([&] {
    for (const Track::Fold& fold : tracks_.at(lane).passes.fold(*index_, viewport))
      blocks.push_back({fold.start_ns, fold.end_ns, fold.count, pass_of(fold.longest, lane)});
  });
  return blocks;
}

TimelineMark Timeline::mark_of(const Track::Fold& fold, size_t lane) const {
  const auto& [name, kind] = texts_[fold.longest.subject - 1];
  return {lane, fold.start_ns, fold.end_ns, fold.count, name, kind, fold.longest.number, fold.longest.correlation};
}

std::vector<TimelineMark> Timeline::marks_of(const Track& track, const Viewport& viewport, size_t lane) const {
  std::vector<TimelineMark> marks;
  guarded([&] {
    for (const Track::Fold& fold : track.fold(*index_, viewport)) marks.push_back(mark_of(fold, lane));
  });
  return marks;
}

std::vector<TimelineMark> Timeline::events(const Viewport& viewport, size_t lane) const {
  return marks_of(tracks_.at(lane).events, viewport, lane);
}

std::vector<TimelineMark> Timeline::labels(const Viewport& viewport, size_t lane, int depth) const {
  return marks_of(tracks_.at(lane).labels.at(depth), viewport, lane);
}

void Timeline::for_each_pass(const Filter& filter, const VisitPass& visit) const {
  for (size_t lane = 0; lane < tracks_.size(); ++lane) {
    guarded(
        [&] { tracks_[lane].passes.for_each(*index_, filter, [&](const Span& span) { visit(pass_of(span, lane)); }); });
  }
}

void Timeline::for_each_event(const VisitMark& visit) const {
  for (size_t lane = 0; lane < tracks_.size(); ++lane) {
    guarded([&] {
      tracks_[lane].events.for_each(*index_, {}, [&](const Span& span) { visit(mark_of(alone(span), lane)); });
    });
  }
}

// Of two spans that start together, that of the earlier track comes first.
void Timeline::merge(const std::vector<const Track*>& tracks,
                     const std::function<void(size_t, const Span&)>& visit) const {
  struct Cursor {
    std::vector<Span> spans;
    size_t next = 0;
    size_t next_stretch = 0;
  };
  std::vector<Cursor> cursors(tracks.size());
  using Head = std::pair<int64_t, size_t>;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  const auto offer = [&](size_t track) {
    Cursor& cursor = cursors[track];
    if (cursor.next == cursor.spans.size()) {
      if (cursor.next_stretch == tracks[track]->stretch_count()) return;
      tracks[track]->read_stretch(*index_, cursor.next_stretch++, cursor.spans);
      cursor.next = 0;
    }
    heads.emplace(cursor.spans[cursor.next].start_ns, track);
  };
  guarded([&] {
    for (size_t track = 0; track < tracks.size(); ++track) offer(track);
    while (!heads.empty()) {
      const size_t track = heads.top().second;
      heads.pop();
      visit(track, cursors[track].spans[cursors[track].next++]);
      offer(track);
    }
  });
}

void Timeline::walk_passes(const VisitPass& visit) const {
  std::vector<const Track*> tracks;
  for (const Tracks& lane : tracks_) tracks.push_back(&lane.passes);
  merge(tracks, [&](size_t lane, const Span& span) { visit(pass_of(span, lane)); });
}

void Timeline::walk_lane(size_t lane, const VisitPass& visit_pass, const VisitMark& visit_mark) const {
  const Tracks& own = tracks_.at(lane);
  std::vector<const Track*> tracks;
  for (const Track& depth : own.labels) tracks.push_back(&depth);
  tracks.insert(tracks.end(), {&own.events, &own.passes});
  merge(tracks, [&](size_t track, const Span& span) {
    tracks[track] == &own.passes ? visit_pass(pass_of(span, lane)) : visit_mark(mark_of(alone(span), lane));
  });
}

std::vector<TimelinePass> Timeline::passes(Id first, Id last) const {
  std::vector<TimelinePass> passes;
  for_each_pass({.least_number = first, .greatest_number = last},
                [&](const TimelinePass& pass) { passes.push_back(pass); });
  std::ranges::sort(passes, {}, &TimelinePass::id);
  return passes;
}

std::optional<TimelinePass> Timeline::find_pass(Id pass) const {
  const std::vector<TimelinePass> found = passes(pass, pass);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::optional<TimelinePass> Timeline::first_pass_of_launch(Id launch) const {
  return launch >= 1 && launch <= std::ssize(first_passes_) ? find_pass(first_passes_[launch - 1]) : std::nullopt;
}

std::optional<TimelinePass> Timeline::first_pass_of_call(int64_t correlation) const {
  std::optional<TimelinePass> first;
  if (correlation == 0) return first;
  for_each_pass({.correlation = correlation}, [&](const TimelinePass& pass) {
    if (!first || pass.id < first->id) first = pass;
  });
  return first;
}

std::optional<TimelineMark> Timeline::call_of(const TimelinePass& pass) const {
  std::optional<TimelineMark> call;
  for (size_t lane = 0; lane < lanes_.size() && !call && pass.correlation != 0; ++lane) {
    if (!lanes_[lane].queue.is_host) continue;
    guarded([&] {
      tracks_[lane].events.for_each(*index_, {.correlation = pass.correlation}, [&](const Span& span) {
        if (!call) call = mark_of(alone(span), lane);
      });
    });
  }
  return call;
}

LaunchTotals Timeline::totals_between(double start_ns, double end_ns) const {
  LaunchTotals totals(first_passes_.size());
  for_each_pass({start_ns, end_ns}, [&](const TimelinePass& pass) {
    totals[pass.launch - 1].add(pass.id, pass.duration_ns, pass.disturbed);
  });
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
