#include "views/timeline/timeline_view.h"

#include <QAction>
#include <QApplication>
#include <QMouseEvent>
#include <QToolTip>

#include "engine/base/text.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

constexpr int kRightMargin = 10;
constexpr size_t kMostLanes = 512;
constexpr int kMostLabelDepths = 5;
constexpr double kShortestSpanNs = 20;

QString describe(const capture::TimelineMark& mark) {
  const QString duration = qs(format_duration(double(mark.end_ns - mark.start_ns)));
  if (mark.count > 1) {
    return QString("%1 %2 in %3; the longest is\n")
               .arg(mark.count)
               .arg(mark.kind.empty() ? "labels" : "events", duration) +
           qs(mark.name);
  }
  QStringList facts{qs(mark.kind), duration, mark.bytes > 0 ? qs(format_bytes(mark.bytes)) : QString()};
  facts.removeAll(QString());
  return qs(mark.name) + "\n" + facts.join("  ·  ");
}

}  // namespace

TimelineView::TimelineView(Session& shared, std::function<void()> height_changed)
    : View(shared, "Timeline"), height_changed_(std::move(height_changed)) {
  setFocusPolicy(Qt::WheelFocus);
  addAction("Zoom to fit", QKeySequence(Qt::Key_Home), this, [this] { fit(); })->setShortcutContext(Qt::WidgetShortcut);
  addAction("Zoom to the pass", QKeySequence(Qt::Key_End), this, [this] {
    close_in(false);
  })->setShortcutContext(Qt::WidgetShortcut);
  addAction("Zoom to the pass and the host's call", QKeySequence("Shift+End"), this, [this] {
    close_in(true);
  })->setShortcutContext(Qt::WidgetShortcut);
  addAction("Clear range", QKeySequence(Qt::Key_Escape), this, [this] {
    session().set_range({});
  })->setShortcutContext(Qt::WidgetShortcut);
  make_saveable(this, "timeline.png");
}

void TimelineView::capture_changed() {
  place_lanes();
  height_changed_();
  fit();
}

void TimelineView::place_lanes() {
  const auto& lanes = shown()->timeline.lanes();
  lane_tops_.clear();
  gutter_ = 68;
  int top = row_height() + 4;
  for (size_t lane = 0; lane < std::min(lanes.size(), kMostLanes); ++lane) {
    lane_tops_.push_back(top + row_height() * label_depths(lane));
    top = lane_tops_.back() + lane_height();
    gutter_ = std::max(gutter_, fontMetrics().horizontalAdvance(lane_name(lane)) + 16);
  }
  setMinimumHeight(std::max(top, row_height() + 4 + lane_height()) + 4);
}

QString TimelineView::lane_name(size_t lane) const {
  return fontMetrics().elidedText(qs(shown()->timeline.lanes()[lane].queue.name), Qt::ElideMiddle, 170);
}

int TimelineView::label_depths(size_t lane) const {
  return std::min(shown()->timeline.lanes()[lane].label_depths, kMostLabelDepths);
}

int TimelineView::labels_top(size_t lane) const { return lane_tops_[lane] - row_height() * label_depths(lane) - 1; }

std::optional<size_t> TimelineView::lane_at(double y) const {
  for (size_t lane = 0; lane < lane_count(); ++lane) {
    if (y >= labels_top(lane) && y < lane_tops_[lane] + lane_height() - 1) return lane;
  }
  return std::nullopt;
}

void TimelineView::selection_changed() {
  const auto pass = shown()->on_timeline(session().selection());
  if (pass && !capture::lies_between(*pass, visible_.start_ns, visible_.end_ns)) {
    const double length_ns = visible_.end_ns - visible_.start_ns;
    show_span(double(pass->start_ns) - length_ns / 3, length_ns);
  }
  update();
}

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
QRectF TimelineView::span_rect(int64_t start_ns, int64_t end_ns, int top, int height) const {
  const double left = std::round(std::max<double>(x_of(double(start_ns)), gutter_));
  const double right = std::round(std::min<double>(x_of(double(end_ns)), width() - kRightMargin));
  return {left, double(top), std::max(1.0, right - left - 1), double(height)};
}

QRectF TimelineView::lane_rect(int64_t start_ns, int64_t end_ns, size_t lane) const {
  return span_rect(start_ns, end_ns, lane_tops_[lane], lane_height() - 2);
}

QRectF TimelineView::label_rect(const capture::TimelineMark& label, int depth) const {
  return span_rect(label.start_ns, label.end_ns, labels_top(label.lane) + row_height() * depth, row_height() - 1);
}

// What is one pixel wide could hardly be hit, so a near miss counts where nothing is hit.
std::optional<capture::TimelineBlock> TimelineView::block_at(const QPointF& point) const {
  const std::optional<size_t> lane = lane_at(point.y());
  if (!lane) return {};
  const std::vector<capture::TimelineBlock> blocks = shown()->timeline.blocks(viewport(), *lane);
  for (const int slack : {0, 3}) {
    for (const capture::TimelineBlock& block : blocks) {
      if (lane_rect(block.start_ns, block.end_ns, *lane).adjusted(-slack, 0, 1 + slack, 0).contains(point))
        return block;
    }
  }
  return {};
}

std::optional<capture::TimelineMark> TimelineView::mark_at(const QPointF& point) const {
  const std::optional<size_t> lane = lane_at(point.y());
  if (!lane) return {};
  const capture::Timeline& timeline = shown()->timeline;
  for (int depth = 0; depth < label_depths(*lane); ++depth) {
    for (const capture::TimelineMark& label : timeline.labels(viewport(), *lane, depth)) {
      if (label_rect(label, depth).contains(point)) return label;
    }
  }
  const std::vector<capture::TimelineMark> events = timeline.events(viewport(), *lane);
  for (const int slack : {0, 3}) {
    for (const capture::TimelineMark& event : events) {
      if (lane_rect(event.start_ns, event.end_ns, *lane).adjusted(-slack, 0, 1 + slack, 0).contains(point))
        return event;
    }
  }
  return {};
}

QString TimelineView::tooltip_at(const QPointF& point) const {
  if (const auto lane = lane_at(point.y()); lane && point.x() < gutter_ - 4)
    return qs(shown()->timeline.lanes()[*lane].queue.name);
  if (const auto block = block_at(point)) {
    const capture::Launch& launch = shown()->reader.launch(block->longest.launch);
    const int64_t duration_ns = block->end_ns - block->start_ns;
    if (block->count > 1) {
      return QString("%1 passes in %2; the longest, at %3, is\n")
                 .arg(block->count)
                 .arg(qs(format_duration(double(duration_ns))),
                      qs(format_duration(double(block->longest.duration_ns)))) +
             qs(launch.name);
    }
    const QString what =
        shown()->has_kinds ? qs(shown()->reader.group(launch.group).kind) : QString("pass %1").arg(block->longest.id);
    return qs(launch.name) + "\n" + what + "  ·  " + qs(capture::describe_time(duration_ns, block->longest.disturbed));
  }
  if (const auto mark = mark_at(point)) return describe(*mark);
  return "Wheel or W and S: zoom\nShift+wheel or A and D: pan\nDouble click: zoom to it\nDrag: filter the "
         "groups\nHome: fit\nEnd: zoom to the "
         "pass";
}

void TimelineView::show_span(double start_ns, double length_ns) {
  const auto first_ns = static_cast<double>(shown()->timeline.start_ns());
  const double whole_ns = std::max(double(shown()->timeline.end_ns()) - first_ns, kShortestSpanNs);
  length_ns = std::clamp(length_ns, kShortestSpanNs, whole_ns);
  visible_.start_ns = first_ns + std::clamp(start_ns - first_ns, 0.0, whole_ns - length_ns);
  visible_.end_ns = visible_.start_ns + length_ns;
  update();
}

void TimelineView::fit() { show_span(0, INFINITY); }

void TimelineView::close_in(bool with_call) {
  const auto pass = shown()->on_timeline(session().selection());
  if (!pass) return;
  const int64_t end_ns = pass->start_ns + pass->duration_ns;
  const auto call = with_call ? shown()->timeline.call_of(*pass) : std::nullopt;
  if (!call) return frame(pass->start_ns, end_ns, 3);
  frame(std::min(pass->start_ns, call->start_ns), std::max(end_ns, call->end_ns), 0.25);
}

// The margin on either side is a share of the span.
void TimelineView::frame(int64_t start_ns, int64_t end_ns, double margin) {
  const double length_ns = std::max(double(end_ns - start_ns), kShortestSpanNs);
  show_span(double(start_ns) - margin * length_ns, (1 + 2 * margin) * length_ns);
}

void TimelineView::zoom(double factor, double x) {
  const double length_ns = std::max((visible_.end_ns - visible_.start_ns) / factor, kShortestSpanNs);
  show_span(time_at(x) - (x - gutter_) / viewport().pixels * length_ns, length_ns);
}

void TimelineView::pan(double pixels) { show_span(time_at(gutter_ + pixels), visible_.end_ns - visible_.start_ns); }

bool TimelineView::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return View::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  QToolTip::showText(help->globalPos(), plain_tooltip(tooltip_at(help->pos())), this);
  return true;
}

void TimelineView::wheelEvent(QWheelEvent* event) {
  const QPoint turn = event->angleDelta();
  if (event->modifiers().testFlag(Qt::ShiftModifier) || std::abs(turn.x()) > std::abs(turn.y())) {
    pan(-turn.x() - turn.y());
  } else {
    zoom(std::pow(1.3, turn.y() / 120.0), event->position().x());
  }
}

void TimelineView::keyPressEvent(QKeyEvent* event) {
  const double x = underMouse() ? mapFromGlobal(QCursor::pos()).x() : width() / 2.0;
  switch (event->key()) {
    case Qt::Key_W: return zoom(1.3, x);
    case Qt::Key_S: return zoom(1 / 1.3, x);
    case Qt::Key_A: return pan(-80);
    case Qt::Key_D: return pan(80);
    default: View::keyPressEvent(event);
  }
}

void TimelineView::mousePressEvent(QMouseEvent* event) { pressed_at_ = event->position(); }

void TimelineView::mouseMoveEvent(QMouseEvent* event) {
  const double x = event->position().x();
  if (event->buttons().testFlag(Qt::MiddleButton)) {
    pan(std::exchange(pressed_at_, event->position()).x() - x);
  } else if (event->buttons().testFlag(Qt::LeftButton) &&
             (dragged_ || std::abs(x - pressed_at_.x()) >= QApplication::startDragDistance())) {
    dragged_ = TimeRange{time_at(std::min(x, pressed_at_.x())), time_at(std::max(x, pressed_at_.x()))};
    update();
  }
}

void TimelineView::mouseReleaseEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton) return;
  const bool is_ignored = std::exchange(ignores_release_, false);
  if (dragged_) return session().set_range(std::exchange(dragged_, {}));
  if (is_ignored) return;
  if (const auto block = block_at(event->position()))
    return session().select({block->longest.launch, block->longest.id});
  const auto mark = mark_at(event->position());
  const auto pass = shown()->timeline.first_pass_of_call(mark ? mark->correlation : 0);
  if (!pass) return session().set_range({});
  // The call stays under the pointer, though its pass may be out of sight.
  const TimeRange before = visible_;
  session().select({pass->launch, pass->id});
  visible_ = before;
}

void TimelineView::mouseDoubleClickEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton) return mousePressEvent(event);
  // The release that follows would select whatever the zoom has brought under the pointer.
  ignores_release_ = true;
  if (const auto block = block_at(event->position())) return frame(block->start_ns, block->end_ns, 1);
  if (const auto mark = mark_at(event->position())) frame(mark->start_ns, mark->end_ns, 0.02);
}

}  // namespace wg
