#include "views/compare/timeline_pair.h"

#include <QMouseEvent>
#include <QToolTip>

#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {

using capture::kA;
using capture::kB;

TimelinePair::TimelinePair(std::function<void(size_t match)> chosen) : chosen_(std::move(chosen)) {
  setObjectName("compared timelines");
  setFixedHeight(3 * fontMetrics().height() + 26);
  make_saveable(this, "timelines.png");
}

void TimelinePair::set(std::shared_ptr<const Compared> compared) {
  compared_ = std::move(compared);
  if (compared_) show_span(0, whole_ns());
}

void TimelinePair::mark(size_t match) {
  marked_ = match;
  update();
}

QRectF TimelinePair::row_of(size_t side) const {
  const double line = fontMetrics().height();
  return {26, line + 4 + double(side) * (line + 12), std::max(width() - 36.0, 1.0), line + 4};
}

double TimelinePair::whole_ns() const {
  const auto length = [&](size_t side) {
    return double(compared_->stretches[side].end_ns - compared_->stretches[side].start_ns);
  };
  return std::max({length(kA), length(kB), 1.0});
}

void TimelinePair::show_span(double from_ns, double span_ns) {
  span_ns_ = std::clamp(span_ns, std::min(100.0, whole_ns()), whole_ns());
  from_ns_ = std::clamp(from_ns, 0.0, whole_ns() - span_ns_);
  update();
}

std::vector<TimelinePair::Box> TimelinePair::boxes_of(size_t side) const {
  const ComparedStretch& stretch = compared_->stretches[side];
  const QRectF row = row_of(side);
  const double start_ns = double(stretch.start_ns) + from_ns_;
  const auto x_of = [&](int64_t time_ns) {
    return std::round(row.left() + std::clamp((double(time_ns) - start_ns) / span_ns_, 0.0, 1.0) * row.width());
  };
  std::vector<Box> boxes;
  for (size_t lane = 0; lane < stretch.timeline.lanes().size(); ++lane) {
    for (const capture::TimelineBlock& block :
         stretch.timeline.blocks({start_ns, start_ns + span_ns_, static_cast<int>(row.width())}, lane)) {
      if (block.start_ns >= stretch.end_ns || block.end_ns <= stretch.start_ns) continue;
      const double left = x_of(block.start_ns);
      const double width = x_of(block.end_ns) - left;
      boxes.push_back({{left, row.top(), std::max(width - (width > 3 ? 1 : 0), 1.0), row.height()},
                       compared_->diff.alignment.match_of(side, block.longest.launch),
                       block.longest.duration_ns});
    }
  }
  return boxes;
}

QColor TimelinePair::colour_of(size_t match) const {
  const QColor same = blend(theme().muted, theme().base, 0.55);
  if (match == capture::Alignment::kNone) return same;
  switch (compared_->diff.time.matches[match].verdict) {
    case capture::TimeVerdict::Slower: return theme().fault;
    case capture::TimeVerdict::Faster: return theme().good;
    case capture::TimeVerdict::Added:
    case capture::TimeVerdict::Removed: return theme().warning;
    default: return same;
  }
}

void TimelinePair::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().base);
  painter.fillRect(0, height() - 1, width(), 1, theme().border);
  if (!compared_) return;
  const QRectF top = row_of(kA);
  const double step_ns = round_step(span_ns_ * 110 / top.width());
  painter.setPen(theme().muted);
  for (int tick = 0; tick * step_ns <= span_ns_; ++tick) {
    const double time_ns = (std::ceil(from_ns_ / step_ns) + tick) * step_ns;
    const double x = std::round(top.left() + (time_ns - from_ns_) / span_ns_ * top.width());
    const QString text = time_ns == 0 ? compared_->stretch_name : qs(format_duration(time_ns));
    if (x + fontMetrics().horizontalAdvance(text) + 4 > width()) break;
    painter.fillRect(QRectF(x, 3, 1, height() - 8), blend(theme().base, theme().border, 0.6));
    painter.drawText(QRectF(x + 4, 1, 200, top.top() - 2), text);
  }
  capture::Both<std::optional<QRectF>> firsts;
  for (const size_t side : {kA, kB}) {
    painter.setPen(theme().text);
    painter.drawText(QRectF(0, row_of(side).top(), top.left(), top.height()), Qt::AlignCenter, side == kA ? "A" : "B");
    std::vector<QRectF> marked;
    for (const Box& box : boxes_of(side)) {
      const QColor colour = colour_of(box.match);
      painter.fillRect(box.area, colour);
      if (box.match == capture::Alignment::kNone) continue;
      if (has_room_for_name(painter, box.area))
        draw_name(painter, box.area, last_part(qs(compared_->diff.alignment.matches[box.match].name)),
                  colour.lightness() > 125 ? QColor(kInk) : Qt::white);
      if (box.match == marked_) marked.push_back(box.area);
    }
    painter.setPen(QPen(theme().accent, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
    for (const QRectF& area : marked) painter.drawRect(area);
    if (!marked.empty()) firsts[side] = marked.front();
  }
  if (!firsts[kA] || !firsts[kB]) return;
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(theme().accent, 1));
  painter.drawLine(QLineF(firsts[kA]->center().x(), firsts[kA]->bottom(), firsts[kB]->center().x(), firsts[kB]->top()));
}

std::optional<TimelinePair::Box> TimelinePair::box_at(const QPointF& point) const {
  if (!compared_) return std::nullopt;
  for (const Box& box : boxes_of(point.y() < row_of(kB).top() ? kA : kB)) {
    if (box.match != capture::Alignment::kNone && box.area.adjusted(0, 0, 1, 0).contains(point)) return box;
  }
  return std::nullopt;
}

void TimelinePair::wheelEvent(QWheelEvent* event) {
  if (!compared_) return;
  const double share = (event->position().x() - row_of(kA).left()) / row_of(kA).width();
  const double span_ns = std::max(span_ns_ * std::pow(0.8, event->angleDelta().y() / 120.0), 100.0);
  show_span(from_ns_ + share * (span_ns_ - span_ns), span_ns);
}

void TimelinePair::mousePressEvent(QMouseEvent* event) {
  pressed_x_ = event->position().x();
  pressed_from_ns_ = from_ns_;
}

void TimelinePair::mouseMoveEvent(QMouseEvent* event) {
  if (compared_)
    show_span(pressed_from_ns_ - (event->position().x() - pressed_x_) / row_of(kA).width() * span_ns_, span_ns_);
}

void TimelinePair::mouseReleaseEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton || std::abs(event->position().x() - pressed_x_) > 3) return;
  if (const std::optional<Box> box = box_at(event->position())) chosen_(box->match);
}

void TimelinePair::mouseDoubleClickEvent(QMouseEvent* /*event*/) {
  if (compared_) show_span(0, whole_ns());
}

bool TimelinePair::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  std::string text = "Red is slower in B, green faster, and amber only on one side.";
  if (const std::optional<Box> box = box_at(help->pos())) {
    text = compared_->diff.alignment.matches[box->match].name + "\n" + format_duration(double(box->duration_ns)) +
           ", " + std::string(name_of(compared_->diff.time.matches[box->match].verdict));
  }
  QToolTip::showText(help->globalPos(), plain_tooltip(qs(text)), this);
  return true;
}

}  // namespace wg
