#include "views/memory/usage_plot.h"

#include <QMouseEvent>
#include <QToolTip>

#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {

QColor series_colour(const capture::MemorySeries& series, size_t place) {
  if (place >= series.names.size()) return blend(theme().base, theme().muted, 0.45);
  if (series.by != capture::MemoryBy::Kind) return numbered_colour(place);
  size_t kind = 0;
  while (kind + 1 < capture::kMemoryKinds && name_of(static_cast<capture::MemoryKind>(kind)) != series.names[place])
    ++kind;
  return numbered_colour(kind);
}

UsagePlot::UsagePlot() {
  setObjectName("usage");
  setMinimumHeight(90);
  make_saveable(this, "memory.png");
}

void UsagePlot::set(Content content) {
  content_ = std::move(content);
  top_bytes_ = 1;
  for (const capture::MemoryColumn& column : content_.columns)
    top_bytes_ = std::max({top_bytes_, column.live_bytes, column.driver_bytes});
  update();
}

void UsagePlot::set_moment(int64_t time_ns) {
  moment_ns_ = time_ns;
  update();
}

QRectF UsagePlot::area() const {
  const int line = fontMetrics().height();
  return QRectF(rect()).adjusted(fontMetrics().horizontalAdvance("0000 MiB") + 16, line + 6, -14, -line - 8);
}

double UsagePlot::x_of(double column) const {
  return area().left() + column / std::max(1.0, double(content_.columns.size())) * area().width();
}

double UsagePlot::y_of(int64_t bytes) const {
  return area().bottom() - double(bytes) / double(top_bytes_) * area().height();
}

const capture::MemoryColumn& UsagePlot::column_at(double x) const {
  const QRectF plot = area();
  const auto index = [&](double at) {
    const double count = double(content_.columns.size());
    return static_cast<ptrdiff_t>(std::clamp((at - plot.left()) / std::max(1.0, plot.width()) * count, 0.0, count - 1));
  };
  const auto first = content_.columns.begin();
  return *std::ranges::max_element(first + index(x), first + std::max(index(x) + 1, index(x + 1)), {},
                                   &capture::MemoryColumn::live_bytes);
}

std::optional<double> UsagePlot::x_of_time(int64_t time_ns) const {
  const auto after = std::ranges::upper_bound(content_.columns, time_ns, {}, &capture::MemoryColumn::first_ns);
  if (after == content_.columns.begin()) return std::nullopt;
  return x_of(double(after - content_.columns.begin()) - 0.5);
}

void UsagePlot::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().base);
  if (area().isEmpty()) return;
  if (content_.columns.empty()) {
    painter.setPen(theme().muted);
    return painter.drawText(rect(), Qt::AlignCenter,
                            "Nothing was allocated in this range. Double-click to see it all.");
  }
  paint_axes(painter);
  paint_series(painter);
  paint_marks(painter);
}

void UsagePlot::paint_axes(QPainter& painter) const {
  const QRectF plot = area();
  const QColor rule = blend(theme().base, theme().border, 0.6);
  painter.setPen(theme().muted);
  const auto step = static_cast<int64_t>(
      std::exp2(std::ceil(std::log2(std::max(1.0, double(top_bytes_) * 24 / std::max(plot.height(), 24.0))))));
  for (int64_t bytes = 0; bytes <= top_bytes_; bytes += step) {
    const double y = std::round(y_of(bytes));
    painter.fillRect(QRectF(plot.left() - 3, y, plot.width() + 3, 1), rule);
    painter.drawText(QRectF(0, y - 10, plot.left() - 7, 20), Qt::AlignRight | Qt::AlignVCenter,
                     qs(format_bytes(bytes)));
  }
  double start_x = plot.left();
  double free_x = plot.left();
  bool is_first = true;
  for (const capture::IterationMemory& iteration : content_.iterations) {
    const std::optional<double> end_x = x_of_time(iteration.end_ns);
    if (!end_x || *end_x <= start_x) continue;
    if (*end_x - start_x >= 4) painter.fillRect(QRectF(std::round(*end_x), plot.bottom(), 1, 5), theme().muted);
    const QString text = (is_first ? "iteration " : "") + QString::number(iteration.number);
    const double width = fontMetrics().horizontalAdvance(text);
    const double left = std::max((std::exchange(start_x, *end_x) + *end_x - width) / 2, is_first ? plot.left() : 0.0);
    if (left < free_x || left + width > this->width()) continue;
    painter.drawText(QRectF(left, plot.bottom() + 3, width + 2, fontMetrics().height()), text);
    free_x = left + width + 14;
    is_first = false;
  }
  if (!is_first) return;
  const QRectF below(plot.left(), plot.bottom() + 3, plot.width(), fontMetrics().height());
  painter.drawText(below, Qt::AlignLeft, qs(format_duration(double(content_.columns.front().first_ns))));
  painter.drawText(below, Qt::AlignHCenter, "in order of allocation");
  painter.drawText(below, Qt::AlignRight, qs(format_duration(double(content_.columns.back().time_ns))));
}

void UsagePlot::paint_series(QPainter& painter) const {
  const QRectF plot = area();
  std::vector<QColor> colours;
  for (size_t place = 0; place <= content_.series.names.size(); ++place)
    colours.push_back(series_colour(content_.series, place));
  QPolygonF driver;
  for (int x = qRound(plot.left()); x < plot.right(); ++x) {
    const capture::MemoryColumn& column = column_at(x);
    int64_t below = 0;
    for (size_t place = 0; place < colours.size(); ++place) {
      const double bottom = std::round(y_of(below));
      const double top = std::round(y_of(below += column.bytes[place]));
      painter.fillRect(QRectF(x, top, 1, bottom - top), colours[place]);
    }
    driver << QPointF(x, std::round(y_of(column.driver_bytes)))
           << QPointF(x + 1, std::round(y_of(column.driver_bytes)));
  }
  if (!content_.has_pool) return;
  painter.setPen(QPen(theme().muted, 1));
  painter.drawPolyline(driver);
}

void UsagePlot::paint_marks(QPainter& painter) const {
  const QRectF plot = area();
  double taken_left = width();
  const auto mark = [&](int64_t time_ns, const QColor& colour, const QString& text) {
    const std::optional<double> x = x_of_time(time_ns);
    if (!x) return;
    painter.setPen(QPen(colour, 1, text.isEmpty() ? Qt::SolidLine : Qt::DashLine));
    painter.drawLine(QLineF(*x, plot.top() - 2, *x, plot.bottom()));
    const double room = fontMetrics().horizontalAdvance(text) + 8;
    taken_left = std::min(*x + room / 2, taken_left) - room;
    painter.drawText(QRectF(taken_left, 0, room, plot.top() - 2), Qt::AlignHCenter | Qt::AlignBottom, text);
  };
  if (content_.refusal_ns) mark(*content_.refusal_ns, theme().fault, "out of memory");
  if (content_.peak_ns >= 0) mark(content_.peak_ns, theme().warning, "peak");
  if (content_.has_pool &&
      taken_left > plot.left() + fontMetrics().horizontalAdvance("— all that the driver gave") + 8) {
    painter.setPen(theme().muted);
    painter.drawText(QRectF(plot.left(), 0, plot.width(), plot.top() - 2), Qt::AlignBottom,
                     "— all that the driver gave");
  }
  if (moment_ns_ != content_.peak_ns && moment_ns_ != content_.refusal_ns) mark(moment_ns_, theme().text, {});
  if (!drag_) return;
  QColor shade = theme().accent;
  shade.setAlpha(50);
  painter.fillRect(QRectF(QPointF(drag_->first, plot.top()), QPointF(drag_->second, plot.bottom())).normalized(),
                   shade);
}

void UsagePlot::mousePressEvent(QMouseEvent* event) {
  if (event->button() == Qt::LeftButton) drag_.emplace(event->position().x(), event->position().x());
}

void UsagePlot::mouseMoveEvent(QMouseEvent* event) {
  if (drag_) drag_->second = std::clamp(event->position().x(), area().left(), std::max(area().left(), area().right()));
  update();
}

void UsagePlot::mouseReleaseEvent(QMouseEvent* /*event*/) {
  const auto drag = std::exchange(drag_, std::nullopt);
  update();
  if (!drag || content_.columns.empty()) return;
  const auto [left, right] = std::minmax(drag->first, drag->second);
  right - left < 4 ? on_click(column_at(left).time_ns) : on_drag(column_at(left).first_ns, column_at(right).time_ns);
}

void UsagePlot::mouseDoubleClickEvent(QMouseEvent* /*event*/) { on_double_click(); }

QString UsagePlot::describe_point(const QPointF& point) const {
  if (content_.columns.empty() || !area().contains(point)) return {};
  const capture::MemoryColumn& column = column_at(point.x());
  std::string text = format_bytes(column.live_bytes) + " in use at " + format_duration(double(column.time_ns));
  if (content_.has_pool) text += ", of " + format_bytes(column.driver_bytes) + " from the driver";
  const std::vector<std::string>& names = content_.series.names;
  int64_t below = 0;
  for (size_t place = 0; place <= names.size(); ++place) {
    if (y_of(below += column.bytes[place]) > point.y()) continue;
    text += "\n" + (place < names.size() ? names[place] : "the rest") + ": " + format_bytes(column.bytes[place]);
    break;
  }
  return qs(text + "\nClick for what was live then, or drag to zoom.");
}

bool UsagePlot::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  QToolTip::showText(help->globalPos(), plain_tooltip(describe_point(help->pos())), this);
  return true;
}

}  // namespace wg
