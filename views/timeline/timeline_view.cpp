#include "views/timeline/timeline_view.h"

#include <QAction>
#include <QApplication>
#include <QMouseEvent>
#include <QToolTip>

#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

constexpr int kGutter = 68;
constexpr int kRightMargin = 10;
constexpr int64_t kMostLabelRows = 4;
constexpr double kShortestSpanNs = 20;

// Beside the groups that run before and after its own, which has at most two passes in a model.
QString short_name(const capture::Reader& reader, const capture::Launch& launch) {
  const auto neighbour = [&](Id distance) {
    for (const Id id : {launch.id + distance, launch.id + 2 * distance}) {
      if (id >= 1 && id <= std::ssize(reader.launches()) && reader.launch(id).group != launch.group)
        return qs(reader.launch(id).name);
    }
    return QString();
  };
  return telling_parts(qs(launch.name), neighbour(-1), neighbour(1));
}

}  // namespace

TimelineView::TimelineView(Session& shared, std::function<void()> height_changed)
    : View(shared, "Timeline"), height_changed_(std::move(height_changed)) {
  setFocusPolicy(Qt::WheelFocus);
  addAction("Zoom to fit", QKeySequence(Qt::Key_Home), this, [this] { fit(); })->setShortcutContext(Qt::WidgetShortcut);
  addAction("Clear range", QKeySequence(Qt::Key_Escape), this, [this] {
    session().set_range({});
  })->setShortcutContext(Qt::WidgetShortcut);
  make_saveable(this, "timeline.png");
}

void TimelineView::capture_changed() {
  setMinimumHeight(lanes_top() + lane_height() * std::max<int>(1, static_cast<int>(shown()->timeline.queues().size())) +
                   4);
  height_changed_();
  fit();
}

void TimelineView::selection_changed() {
  const auto block = shown()->timeline.find_launch(session().selection().launch);
  if (block && (double(block->end_ns) < visible_.start_ns || double(block->start_ns) > visible_.end_ns)) {
    const double length_ns = visible_.end_ns - visible_.start_ns;
    show_span(double(block->start_ns) - length_ns / 3, length_ns);
  }
  update();
}

int TimelineView::label_rows() const {
  return static_cast<int>(std::min(shown()->timeline.label_depths(), kMostLabelRows));
}

capture::Viewport TimelineView::viewport() const {
  return {visible_.start_ns, visible_.end_ns, std::max(1, width() - kGutter - kRightMargin)};
}

double TimelineView::x_of(double time_ns) const {
  return kGutter + (time_ns - visible_.start_ns) / (visible_.end_ns - visible_.start_ns) * viewport().pixels;
}

double TimelineView::time_at(double x) const {
  return visible_.start_ns + (x - kGutter) / viewport().pixels * (visible_.end_ns - visible_.start_ns);
}

// Cut to the viewport, so that a name stays in sight however far its block reaches.
QRectF TimelineView::span_rect(int64_t start_ns, int64_t end_ns, int top, int height) const {
  const double left = std::round(std::max<double>(x_of(double(start_ns)), kGutter));
  const double right = std::round(std::min<double>(x_of(double(end_ns)), width() - kRightMargin));
  return {left, double(top), std::max(1.0, right - left - 1), double(height)};
}

QRectF TimelineView::rect_of(const capture::TimelineBlock& block) const {
  return span_rect(block.start_ns, block.end_ns, lanes_top() + static_cast<int>(block.lane) * lane_height(),
                   lane_height() - 2);
}

QRectF TimelineView::rect_of(const capture::Label& label) const {
  return span_rect(label.start_ns, label.start_ns + label.duration_ns,
                   row_height() * (1 + static_cast<int>(label.depth)) + 3, row_height() - 1);
}

std::optional<capture::TimelineBlock> TimelineView::block_at(const QPointF& point) const {
  for (const capture::TimelineBlock& block : shown()->timeline.blocks(viewport())) {
    if (rect_of(block).adjusted(0, 0, 1, 0).contains(point)) return block;
  }
  return {};
}

QString TimelineView::tooltip_at(const QPointF& point) const {
  if (const auto block = block_at(point)) {
    const capture::Launch& launch = shown()->reader.launch(block->launch);
    const QString duration = qs(format_duration(double(block->end_ns - block->start_ns)));
    if (block->count > 1)
      return QString("%1 passes in %2; the longest is\n").arg(block->count).arg(duration) + qs(launch.name);
    return qs(launch.name) + "\n" + qs(shown()->reader.group(launch.group).kind) + "  ·  " + duration;
  }
  for (const capture::Label& label : shown()->timeline.labels(viewport())) {
    if (label.depth < label_rows() && rect_of(label).contains(point)) {
      return qs(label.name) + "\n" + qs(format_duration(double(label.duration_ns)));
    }
  }
  return "Wheel or W and S: zoom\nShift+wheel or A and D: pan\nDrag: filter the groups\nHome: fit";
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

void TimelineView::zoom(double factor, double x) {
  const double length_ns = std::max((visible_.end_ns - visible_.start_ns) / factor, kShortestSpanNs);
  show_span(time_at(x) - (x - kGutter) / viewport().pixels * length_ns, length_ns);
}

void TimelineView::pan(double pixels) { show_span(time_at(kGutter + pixels), visible_.end_ns - visible_.start_ns); }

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
  if (dragged_) return session().set_range(std::exchange(dragged_, {}));
  const auto block = block_at(event->position());
  if (!block) return session().set_range({});
  // What was clicked is in sight already, though the launch's first pass may not be.
  const TimeRange before = visible_;
  session().select({block->launch, block->pass});
  visible_ = before;
}

void TimelineView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().base);
  painter.setPen(theme().muted);
  if (!shown() || shown()->timeline.queues().empty()) {
    return painter.drawText(rect(), Qt::AlignCenter, "No pass was timed. Run the model again, and let it finish.");
  }
  if (label_rows() > 0) painter.drawText(QRect(8, row_height() + 3, kGutter, row_height()), Qt::AlignVCenter, "labels");
  int top = lanes_top();
  for (int64_t queue : shown()->timeline.queues()) {
    painter.drawText(QRect(8, top, kGutter - 10, lane_height() - 2), Qt::AlignVCenter, QString("queue %1").arg(queue));
    top += lane_height();
  }
  painter.setClipRect(kGutter - 2, 0, width(), height());
  paint_ruler(painter);
  paint_blocks(painter);
  paint_range(painter);
}

void TimelineView::paint_ruler(QPainter& painter) const {
  const auto origin_ns = static_cast<double>(shown()->timeline.start_ns());
  const double step_ns = std::max(1.0, round_step(time_at(kGutter + 90) - visible_.start_ns));
  // The unit follows the step, so that neighbouring ticks differ however deep the zoom.
  const auto [unit_ns, unit] = step_ns >= 1e8   ? std::pair{1e9, " s"}
                               : step_ns >= 1e5 ? std::pair{1e6, " ms"}
                               : step_ns >= 1e2 ? std::pair{1e3, " µs"}
                                                : std::pair{1.0, " ns"};
  painter.setPen(theme().muted);
  const double first = std::ceil((visible_.start_ns - origin_ns) / step_ns);
  for (int tick = 0; tick * 90 < width(); ++tick) {
    const double time_ns = (first + tick) * step_ns;
    const int x = qRound(x_of(origin_ns + time_ns));
    const QString text = QString::number(time_ns / unit_ns, 'g', 12) + unit;
    painter.fillRect(x, 3, 1, height(), blend(theme().base, theme().border, 0.6));
    if (x + 4 + fontMetrics().horizontalAdvance(text) < width())
      painter.drawText(x + 4, fontMetrics().ascent() + 3, text);
  }
}

void TimelineView::paint_blocks(QPainter& painter) const {
  const capture::Reader& reader = shown()->reader;
  for (const capture::Label& label : shown()->timeline.labels(viewport())) {
    if (label.depth >= label_rows()) continue;
    painter.fillRect(rect_of(label), blend(theme().base, theme().muted, 0.2));
    draw_name(painter, rect_of(label), last_part(qs(label.name)), theme().text);
  }
  QList<QRectF> selected;
  for (const capture::TimelineBlock& block : shown()->timeline.blocks(viewport())) {
    const capture::Launch& launch = reader.launch(block.launch);
    const QRectF box = rect_of(block);
    const QColor colour = kind_colour(reader.group(launch.group).kind);
    painter.fillRect(box, block.count == 1 ? colour : blend(colour, theme().muted, 0.6));
    if (has_room_for_name(painter, box))
      draw_name(painter, box, block.count == 1 ? short_name(reader, launch) : QString("%1 passes").arg(block.count),
                kInk);
    if (shown()->faulty_launches.contains(block.launch))
      painter.fillRect(box.adjusted(0, box.height() - 3, 0, 0), theme().fault);
    if (block.launch == session().selection().launch) selected << box;
  }
  // A selected pass that is folded into a block of others is still marked.
  const auto first = shown()->timeline.find_launch(session().selection().launch);
  if (selected.isEmpty() && first && double(first->end_ns) >= visible_.start_ns) selected << rect_of(*first);
  painter.setPen(QPen(theme().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
  painter.drawRects(selected);
}

void TimelineView::paint_range(QPainter& painter) const {
  const std::optional<TimeRange> range = dragged_ ? dragged_ : session().range();
  if (!range) return;
  const double left = std::max(x_of(range->start_ns), 0.0);
  const double right = std::min<double>(x_of(range->end_ns), width());
  if (left >= right) return;
  QColor tint = theme().accent;
  tint.setAlpha(48);
  painter.fillRect(QRectF(left, 0, right - left, height()), tint);
  painter.fillRect(QRectF(left, 0, right - left, row_height()), theme().accent);
  painter.setPen(theme().base);
  painter.drawText(QRectF(left, 0, right - left, row_height()), Qt::AlignCenter,
                   qs(format_duration(range->end_ns - range->start_ns)));
}

}  // namespace wg
