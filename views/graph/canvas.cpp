#include "views/graph/canvas.h"

#include <QApplication>
#include <QMouseEvent>
#include <QPainter>
#include <QScopedValueRollback>
#include <QToolTip>
#include <algorithm>
#include <cmath>

#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

constexpr double kStripWidth = 16;
constexpr double kMargin = 14;
constexpr double kLargestScale = 2.5;

}  // namespace

BoxCanvas::BoxCanvas() {
  setFocusPolicy(Qt::StrongFocus);
  addAction("Zoom to fit", this, [this] { fit(); });
  make_saveable(this, "graph.png");
}

void BoxCanvas::set_selected(std::optional<size_t> chosen) {
  update();
  if (std::exchange(selected_, chosen) == chosen || !chosen) return;
  const QRectF& box = boxes()->layout().boxes[*chosen];
  // A box that is clicked must stay under the pointer for the second half of a double click.
  const bool is_in_sight = underMouse() ? visible_area().intersects(box) : visible_area().contains(box);
  if (!is_in_sight && !is_clicking_) move_to(box.center());
}

QRectF BoxCanvas::stage() const { return QRectF(rect()).adjusted(0, 0, -kStripWidth, 0); }
QRectF BoxCanvas::strip() const { return {stage().right(), 0, kStripWidth, double(height())}; }

QTransform BoxCanvas::to_widget() const {
  const QPointF shift = stage().center() - centre_ * scale_;
  // Whole pixels keep the text sharp.
  return {scale_, 0, 0, scale_, std::round(shift.x()), std::round(shift.y())};
}

std::optional<size_t> BoxCanvas::box_at(const QPointF& point) const {
  if (!is_current() || !stage().contains(point)) return std::nullopt;
  return boxes()->box_at(to_widget().inverted().map(point));
}

double BoxCanvas::fitting_scale() const {
  const QSizeF room = (stage().size() - QSizeF(2 * kMargin, 2 * kMargin)).expandedTo({1, 1});
  return std::min({room.width() / boxes()->bounds().width(), room.height() / boxes()->bounds().height(), 1.0});
}

// The graph never leaves the middle of the stage, and one that is long enough fills its height.
void BoxCanvas::move_to(const QPointF& centre) {
  const QRectF& bounds = boxes()->bounds();
  const double reach = std::clamp((height() / 2.0 - kMargin) / scale_, 0.0, bounds.height() / 2);
  centre_ = {std::clamp(centre.x(), bounds.left(), bounds.right()),
             std::max(bounds.top() + reach, std::min(centre.y(), bounds.bottom() - reach))};
  update();
}

void BoxCanvas::resizeEvent(QResizeEvent* /*event*/) {
  if (is_current()) move_to(centre_);
}

void BoxCanvas::zoom(double factor, const QPointF& fixed) {
  const QPointF from_centre = fixed - stage().center();
  const double before = std::exchange(scale_, std::clamp(scale_ * factor, fitting_scale(), kLargestScale));
  move_to(centre_ + from_centre / before - from_centre / scale_);
}

void BoxCanvas::fit() {
  if (!is_current()) return;
  scale_ = fitting_scale();
  move_to(boxes()->bounds().center());
}

void BoxCanvas::close_in() {
  if (!is_current()) return;
  scale_ = 1;
  move_to(boxes()->layout().boxes[selected_.value_or(0)].center());
}

void BoxCanvas::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().base);
  if (!is_current()) return;
  painter.save();
  painter.setWorldTransform(to_widget());
  boxes()->paint(painter, visible_area(), look());
  painter.restore();
  paint_strip(painter);
}

void BoxCanvas::paint_strip(QPainter& painter) const {
  const QRectF& bounds = boxes()->bounds();
  const auto on_strip = [&](const QRectF& area, double inset) {
    const double scale = height() / bounds.height();
    return QRectF(strip().left() + inset, std::floor((area.top() - bounds.top()) * scale), kStripWidth - 2 * inset,
                  std::max(2.0, area.height() * scale));
  };
  painter.fillRect(strip(), theme().window);
  // Where boxes share a pixel, the one furthest from the background wins it.
  std::vector<std::pair<QRectF, QColor>> marks;
  const std::function<QColor(size_t)> colour_of = look().colour_of;
  for (size_t box = 0; box < boxes()->layout().boxes.size(); ++box) {
    if (const QColor colour = colour_of(box); colour.isValid())
      marks.emplace_back(on_strip(boxes()->layout().boxes[box], 3), colour);
  }
  const int background = qGray(theme().raised.rgb());
  std::ranges::sort(marks, {}, [&](const auto& mark) { return std::abs(qGray(mark.second.rgb()) - background); });
  for (const auto& [area, colour] : marks) painter.fillRect(area, colour);
  painter.setPen(theme().accent);
  painter.drawRect(on_strip(visible_area(), 0).intersected(strip()).adjusted(0, 0, -1, -1));
}

void BoxCanvas::mousePressEvent(QMouseEvent* event) {
  pressed_at_ = event->position();
  centre_when_pressed_ = centre_;
  dragged_ = false;
  mouseMoveEvent(event);
}

void BoxCanvas::mouseMoveEvent(QMouseEvent* event) {
  if (!is_current() || !event->buttons().testAnyFlags(Qt::LeftButton | Qt::MiddleButton)) return;
  if (strip().contains(pressed_at_)) {
    // The box that lies nearest that height, since a wide graph is mostly empty.
    const double y = boxes()->bounds().top() + event->position().y() / height() * boxes()->bounds().height();
    const QRectF nearest = std::ranges::min(boxes()->layout().boxes, {},
                                            [y](const QRectF& box) { return std::abs(box.center().y() - y); });
    const bool is_beside = nearest.right() < visible_area().left() || nearest.left() > visible_area().right();
    return move_to({is_beside ? nearest.center().x() : centre_.x(), y});
  }
  const QPointF travel = event->position() - pressed_at_;
  dragged_ |= travel.manhattanLength() >= QApplication::startDragDistance();
  if (dragged_) move_to(centre_when_pressed_ - travel / scale_);
}

void BoxCanvas::mouseReleaseEvent(QMouseEvent* event) {
  const std::optional<size_t> box = box_at(pressed_at_);
  const QScopedValueRollback guard(is_clicking_, true);
  if (!dragged_ && box && event->button() == Qt::LeftButton) choose(*box);
}

void BoxCanvas::mouseDoubleClickEvent(QMouseEvent* event) {
  if (!stage().contains(event->position())) return;
  const std::optional<size_t> box = box_at(event->position());
  box ? open(*box) : fit();
}

void BoxCanvas::wheelEvent(QWheelEvent* event) {
  if (!is_current()) return;
  const QPointF notches = QPointF(event->angleDelta()) / QWheelEvent::DefaultDeltasPerStep;
  if (event->modifiers().testFlag(Qt::ShiftModifier) || strip().contains(event->position()))
    return move_to(centre_ - QPointF(0, notches.x() + notches.y()) * height() / 4 / scale_);
  zoom(std::pow(1.25, notches.y()), event->position());
}

void BoxCanvas::keyPressEvent(QKeyEvent* event) {
  if (!is_current()) return QWidget::keyPressEvent(event);
  const double stride = height() / 4.0 / scale_;
  switch (event->key()) {
    case Qt::Key_W: return zoom(1.25, stage().center());
    case Qt::Key_S: return zoom(0.8, stage().center());
    case Qt::Key_Up: return move_to(centre_ - QPointF(0, stride));
    case Qt::Key_Down: return move_to(centre_ + QPointF(0, stride));
    case Qt::Key_A:
    case Qt::Key_Left: return move_to(centre_ - QPointF(stride, 0));
    case Qt::Key_D:
    case Qt::Key_Right: return move_to(centre_ + QPointF(stride, 0));
    case Qt::Key_Home: return fit();
    case Qt::Key_End: return close_in();
    default: QWidget::keyPressEvent(event);
  }
}

bool BoxCanvas::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  const std::optional<size_t> box = box_at(help->pos());
  QToolTip::showText(help->globalPos(), box ? plain_tooltip(describe(*box)) : QString(), this);
  return true;
}

}  // namespace wg
