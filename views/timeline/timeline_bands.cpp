// Where the timeline's lanes, labels and scopes lie.
#include <QCoreApplication>
#include <QEvent>
#include <QScrollArea>
#include <QScrollBar>
#include <QTimer>

#include "views/common/profiles.h"
#include "views/common/shortening.h"
#include "views/common/widgets.h"
#include "views/timeline/timeline_view.h"

namespace wg {
namespace {

constexpr int kRightMargin = 10;
// Past this, hardly a scope would be a pixel wide.
constexpr int64_t kMostPassesForScopes = 40'000;

int64_t count_passes(const capture::Timeline& timeline, const TimeRange& range) {
  int64_t count = 0;
  for (size_t lane = 0; lane < timeline.lanes().size(); ++lane) {
    for (const capture::TimelineBlock& block : timeline.blocks({range.start_ns, range.end_ns, 16}, lane))
      count += block.count;
  }
  return count;
}

}  // namespace

capture::Viewport TimelineView::viewport() const {
  return {visible_.start_ns, visible_.end_ns, std::max(1, width() - gutter_ - kRightMargin)};
}

double TimelineView::x_of(double time_ns) const {
  return gutter_ + (time_ns - visible_.start_ns) / (visible_.end_ns - visible_.start_ns) * viewport().pixels;
}

double TimelineView::time_at(double x) const {
  return visible_.start_ns + (x - gutter_) / viewport().pixels * (visible_.end_ns - visible_.start_ns);
}

// Cut to the viewport, so that a name stays in sight however far its block reaches.
QRectF TimelineView::span_rect(int64_t start_ns, int64_t end_ns, const Band& band) const {
  const double left = std::round(std::max<double>(x_of(double(start_ns)), gutter_));
  const double right = std::round(std::min<double>(x_of(double(end_ns)), width() - kRightMargin));
  return {left, double(band.top), std::max(1.0, right - left - 1),
          double(band.height - (band.kind == Band::Kind::Work ? 3 : 1))};
}

void TimelineView::place_bands() {
  const auto& lanes = shown()->timeline.lanes();
  bands_.clear();
  int top = row_height() + 3;
  if (shown()->iterations.count() > 1) {
    bands_.push_back({Band::Kind::Iterations, 0, 0, top, row_height(), "iterations"});
    top += row_height();
  }
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    add_rows(Band::Kind::Labels, lane, 0, lanes[lane].label_depths, top);
    add_rows(Band::Kind::Scopes, lane, lanes_[lane].first_scope, lanes_[lane].end_scope, top);
    bands_.push_back(
        {Band::Kind::Work, lane, 0, top, row_height() + 9, shortened(qs(lanes[lane].queue.name), fontMetrics(), 150)});
    top += bands_.back().height;
  }
  gutter_ = fontMetrics().horizontalAdvance("00 deeper") + 16;
  for (const Band& band : bands_) gutter_ = std::max(gutter_, fontMetrics().horizontalAdvance(band.title) + 16);
  setMinimumHeight(std::max(top, 2 * row_height() + 12) + 2);
  update();
}

void TimelineView::add_rows(Band::Kind kind, size_t lane, int first, int end, int& top) {
  if (end <= first) return;
  const int folded_depths = window()->height() < 36 * row_height() ? 2 : 4;
  const int deeper = end - first - folded_depths;
  // One more row takes no more room than saying that there is one.
  const bool folds = deeper > 1;
  const int last = folds && !lanes_[lane].is_unfolded ? first + folded_depths : end;
  for (int depth = first; depth < last; ++depth, top += row_height()) {
    Band& band = bands_.emplace_back(Band{kind, lane, depth, top, row_height()});
    if (depth == first) band.title = kind == Band::Kind::Labels ? "labels" : "scopes";
    band.folds = folds && depth == first + 1;
    if (band.folds) band.title = lanes_[lane].is_unfolded ? "fold" : QString("%1 deeper").arg(deeper);
  }
}

const TimelineView::Band* TimelineView::find_band(Band::Kind kind, size_t lane, int depth) const {
  const auto found = std::ranges::find_if(
      bands_, [&](const Band& band) { return band.kind == kind && band.lane == lane && band.depth == depth; });
  return found == bands_.end() ? nullptr : &*found;
}

const TimelineView::Band* TimelineView::band_at(double y) const {
  const auto found = std::ranges::find_if(bands_, [y](const Band& band) { return y < band.top + band.height; });
  return found == bands_.end() || y < found->top || y < ruler_top() + row_height() ? nullptr : &*found;
}

void TimelineView::set_unfolded(size_t lane, bool is_unfolded) {
  lanes_[lane].is_unfolded = is_unfolded;
  place_bands();
  height_changed_();
}

void TimelineView::unfold_to(Band::Kind kind, size_t lane, int depth) {
  if (lane >= lanes_.size() || (kind == Band::Kind::Scopes && depth < lanes_[lane].first_scope)) return;
  if (find_band(kind, lane, depth) == nullptr && !lanes_[lane].is_unfolded) set_unfolded(lane, true);
  const Band* band = find_band(kind, lane, depth);
  auto* area = qobject_cast<QScrollArea*>(parentWidget() == nullptr ? nullptr : parentWidget()->parentWidget());
  if (band == nullptr || area == nullptr) return;
  // The area learns of a new height a turn of the loop later.
  QTimer::singleShot(0, area, [area, top = band->top, bottom = band->top + band->height, ruler = row_height() + 3] {
    QCoreApplication::sendPostedEvents(nullptr, QEvent::LayoutRequest);
    QScrollBar* bar = area->verticalScrollBar();
    bar->setValue(std::min(std::max(bar->value(), bottom - area->viewport()->height()), top - ruler));
  });
}

void TimelineView::scroll_to_pass() {
  if (const auto pass = shown()->on_timeline(session().selection())) unfold_to(Band::Kind::Work, pass->lane, 0);
}

// Where labels are the only scopes, or already stand for a graph's modules, there is nothing to add to them.
bool TimelineView::has_scope_rows() const {
  return (shown()->has_modules || shown()->has_operators) && !shown()->has_tensors();
}

void TimelineView::load_scopes() {
  if (!has_scope_rows() || (visible_.start_ns >= scopes_asked_.start_ns && visible_.end_ns <= scopes_asked_.end_ns &&
                            !has_too_many_for_scopes_))
    return;
  const double length_ns = visible_.end_ns - visible_.start_ns;
  scopes_asked_ = visible_;
  using Loaded = std::optional<std::pair<capture::ScopeSpans, TimeRange>>;
  scope_jobs_.start(
      [capture = shown(), visible = visible_, length_ns](const Progress& progress) -> Loaded {
        // With room to pan in, if that is not too much.
        for (const TimeRange& range : {TimeRange{visible.start_ns - length_ns, visible.end_ns + length_ns}, visible}) {
          if (count_passes(capture->timeline, range) > kMostPassesForScopes) continue;
          return std::pair(capture::scope_spans(capture->reader, capture->profiles->places(), capture->timeline,
                                                capture->iterations, range.start_ns, range.end_ns, progress),
                           range);
        }
        return std::nullopt;
      },
      [this](Loaded loaded) {
        has_too_many_for_scopes_ = !loaded;
        loaded ? take_scopes(std::move(loaded->first), loaded->second) : take_scopes({}, {});
      });
}

// Rows are added but never taken away, so that panning does not move the lanes up and down.
void TimelineView::take_scopes(capture::ScopeSpans spans, const TimeRange& range) {
  scopes_ = std::move(spans);
  scopes_asked_ = range;
  const bool had_rows = std::ranges::any_of(lanes_, [](const LaneState& lane) { return lane.end_scope > 0; });
  const size_t bands_before = bands_.size();
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    const capture::Timeline::Lane& own = shown()->timeline.lanes()[lane];
    const auto rows = scopes_.find(own.number);
    if (rows == scopes_.end()) continue;
    const auto adds_to_labels = [&](const capture::ScopeSpan& span) {
      return own.label_depths == 0 || span.scope->kind != capture::ScopeKind::Range;
    };
    const auto first =
        std::ranges::find_if(rows->second, [&](const auto& row) { return std::ranges::any_of(row, adds_to_labels); });
    if (first == rows->second.end()) continue;
    lanes_[lane].first_scope = std::min(lanes_[lane].first_scope, static_cast<int>(first - rows->second.begin()));
    lanes_[lane].end_scope = std::max(lanes_[lane].end_scope, static_cast<int>(rows->second.size()));
  }
  place_bands();
  if (had_rows || bands_.size() == bands_before) return;
  height_changed_();
  // The first rows of scopes push the lanes down.
  if (const Selection& selection = session().selection(); !selection.label && !selection.scope_depth) scroll_to_pass();
}

std::span<const capture::ScopeSpan> TimelineView::visible_scopes(const Band& band) const {
  const auto rows = scopes_.find(shown()->timeline.lanes()[band.lane].number);
  if (rows == scopes_.end() || band.depth >= std::ssize(rows->second)) return {};
  const std::vector<capture::ScopeSpan>& row = rows->second[band.depth];
  const auto start_of = [](const capture::ScopeSpan& span) { return double(span.start_ns); };
  auto first = std::ranges::lower_bound(row, visible_.start_ns, {}, start_of);
  if (first != row.begin() && double(std::prev(first)->end_ns) > visible_.start_ns) --first;
  return {first, std::ranges::upper_bound(first, row.end(), visible_.end_ns, {}, start_of)};
}

QRectF TimelineView::place_of(std::string_view name) const {
  for (const Band& band : bands_) {
    if (band.kind == Band::Kind::Scopes) {
      for (const capture::ScopeSpan& span : visible_scopes(band)) {
        if (span.scope->name == name) return span_rect(span.start_ns, span.end_ns, band);
      }
    } else if (band.kind == Band::Kind::Labels) {
      for (const capture::TimelineMark& label : shown()->timeline.labels(viewport(), band.lane, band.depth)) {
        if (label.name == name) return span_rect(label.start_ns, label.end_ns, band);
      }
    }
  }
  return {};
}

}  // namespace wg
