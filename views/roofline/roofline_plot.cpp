#include "views/roofline/roofline_plot.h"

#include <QToolTip>

#include "engine/base/text.h"
#include "views/common/plot_style.h"

namespace wg {
namespace {

// A point outside these is moved in along the ceiling above it, so that it neither squeezes the rest nor is lost.
constexpr double kLowestIntensity = 0.01;
constexpr double kHighestIntensity = 10'000;
constexpr double kWidestRange = 30;  // Coordinates are powers of ten.

class PowerTicker : public QCPAxisTicker {
 protected:
  double getTickStep(const QCPRange& range) override { return std::ceil(range.size() / 9); }
  QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override {
    constexpr std::string_view kPrefixes = "kMGTP";
    const int power = qRound(tick);
    if (power < 3 || power / 3 > std::ssize(kPrefixes)) return QString::number(std::pow(10, power));
    return QString("%1 %2").arg(std::pow(10, power % 3)).arg(kPrefixes[power / 3 - 1]);
  }
};

}  // namespace

class RooflinePlot::Drawing : public QCPLayerable {
 public:
  explicit Drawing(RooflinePlot* plot) : QCPLayerable(plot, "main"), plot_(plot) {}

 protected:
  QRect clipRect() const override { return plot_->axisRect()->rect(); }
  void applyDefaultAntialiasingHint(QCPPainter* painter) const override { painter->setAntialiasing(true); }
  void draw(QCPPainter* painter) override {
    plot_->draw_ceilings(*painter);
    plot_->draw_points(*painter);
  }

 private:
  RooflinePlot* plot_;
};

RooflinePlot::RooflinePlot() {
  new Drawing(this);
  setObjectName("roofline plot");
  axisRect()->setMinimumMargins({0, 8, 12, 0});
  xAxis->setTicker(QSharedPointer<PowerTicker>::create());
  yAxis->setTicker(QSharedPointer<PowerTicker>::create());
  xAxis->setLabel("FLOP per byte");
  yAxis->setLabel("FLOP/s");
  setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
  for (QCPAxis* axis : {xAxis, yAxis}) {
    connect(axis, qOverload<const QCPRange&, const QCPRange&>(&QCPAxis::rangeChanged), this,
            [axis](const QCPRange& range, const QCPRange& before) {
              const QSignalBlocker quiet(axis);
              axis->setRange(range.size() < 0.1 ? before : range.bounded(-kWidestRange, kWidestRange));
            });
  }
  connect(this, &QCustomPlot::mousePress, this, [this](QMouseEvent* event) { pressed_at_ = event->position(); });
  connect(this, &QCustomPlot::mouseRelease, this, [this](QMouseEvent* event) {
    const bool is_click = event->button() == Qt::LeftButton && (event->position() - pressed_at_).manhattanLength() < 4;
    if (const std::optional<size_t> point = point_at(event->position()); is_click && point) on_click(*point);
  });
  make_saveable(this, "roofline.png");
  restyle();
}

void RooflinePlot::restyle() {
  for (QCPAxis* axis : {xAxis, yAxis}) {
    style_axis(*axis, font());
    axis->setLabelColor(theme().muted);
    axis->setLabelFont(font());
    axis->setLabelPadding(2);
    axis->grid()->setPen(blend(theme().base, theme().border, 0.6));
    axis->grid()->setZeroLinePen(Qt::NoPen);
  }
  setBackground(theme().base);
  replot(rpQueuedReplot);
}

bool RooflinePlot::event(QEvent* event) {
  if (event->type() == QEvent::PaletteChange) restyle();
  if (event->type() != QEvent::ToolTip) return QCustomPlot::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  const std::optional<size_t> point = point_at(help->pos());
  QToolTip::showText(help->globalPos(), point ? plain_tooltip(points_[*point].tooltip) : QString(), this,
                     QRect(help->pos() - QPoint(3, 3), QSize(7, 7)));
  return true;
}

void RooflinePlot::show_points(const capture::DeviceFacts& device, std::vector<Point> points) {
  device_ = device;
  points_ = std::move(points);
  marked_.reset();
  fit();
}

void RooflinePlot::mark(std::optional<size_t> point) {
  marked_ = point;
  replot(rpQueuedReplot);
}

void RooflinePlot::fit() {
  std::vector<QPointF> places;
  places.reserve(points_.size());
  for (const Point& point : points_) places.push_back(place_of(point));
  // Each ceiling shows for a stretch on both sides of its corner, which leaves room for its label.
  for (const double flops : {device_.fp32_flops_per_second, device_.tensor_flops_per_second}) {
    if (flops <= 0 || device_.bytes_per_second <= 0) continue;
    const QPointF corner(std::log10(flops / device_.bytes_per_second), std::log10(flops));
    places.insert(places.end(), {corner - QPointF(1.5, 1.5), corner + QPointF(2.4, 0)});
  }
  const QRectF box = QPolygonF(QList<QPointF>(places.begin(), places.end())).boundingRect();
  const double margin_x = std::max(0.3, box.width() * 0.04);
  const double margin_y = std::max(0.3, box.height() * 0.09);
  xAxis->setRange(box.left() - margin_x, box.right() + margin_x);
  yAxis->setRange(box.top() - margin_y, box.bottom() + margin_y);
  replot(rpQueuedReplot);
}

bool RooflinePlot::Point::is_off_scale() const {
  return flops_per_second < bytes_per_second * kLowestIntensity ||
         flops_per_second > bytes_per_second * kHighestIntensity;
}

QPointF RooflinePlot::place_of(const Point& point) {
  return {std::log10(std::clamp(point.flops_per_second / point.bytes_per_second, kLowestIntensity, kHighestIntensity)),
          std::log10(std::max(point.flops_per_second, point.bytes_per_second * kLowestIntensity))};
}

QPointF RooflinePlot::pixel_of(QPointF place) const {
  return {xAxis->coordToPixel(place.x()), yAxis->coordToPixel(place.y())};
}

QPointF RooflinePlot::centre_of(size_t point) const { return pixel_of(place_of(points_[point])); }

double RooflinePlot::radius_of(const Point& point) const {
  return std::max(2.5, 11 * std::sqrt(point.time_ns / points_.front().time_ns));
}

std::optional<size_t> RooflinePlot::point_at(QPointF pixel) const {
  constexpr double kReach = 4;
  std::optional<size_t> nearest;
  double least = INFINITY;
  for (size_t i = 0; i < points_.size(); ++i) {
    const double distance = QLineF(pixel, centre_of(i)).length();
    if (distance > radius_of(points_[i]) + kReach || distance >= least) continue;
    nearest = i;
    least = distance;
  }
  return nearest;
}

void RooflinePlot::draw_ceilings(QPainter& painter) const {
  const QCPRange across = xAxis->range();
  const bool has_memory = device_.bytes_per_second > 0;
  const double memory = has_memory ? std::log10(device_.bytes_per_second) : 0;
  const auto draw_line = [&](QPointF from, QPointF to, const std::string& label, bool label_at_end) {
    if (from.x() >= to.x()) return;
    const QLineF line(pixel_of(from), pixel_of(to));
    painter.setPen(QPen(theme().muted, 1.5));
    painter.drawLine(line);
    const int width = painter.fontMetrics().horizontalAdvance(qs(label));
    const double room = line.length() - width;
    painter.save();
    painter.translate(line.p1());
    painter.rotate(-line.angle());
    painter.setPen(theme().text);
    if (room > 8) painter.drawText(QPointF(label_at_end ? room - 4 : room * 0.7, -5), qs(label));
    painter.restore();
  };
  painter.setFont(font());
  double slope_end = across.upper;
  for (const auto& [name, flops] :
       {std::pair{"fp32 ", device_.fp32_flops_per_second}, {"tensor ", device_.tensor_flops_per_second}}) {
    if (flops <= 0) continue;
    const double height = std::log10(flops);
    const double corner = has_memory ? height - memory : across.lower;
    draw_line({std::max(corner, across.lower), height}, {across.upper, height}, name + format_rate(flops, "FLOP/s"),
              true);
    if (flops >= device_.fp32_flops_per_second) slope_end = std::min(corner, across.upper);
  }
  if (!has_memory) return;
  const double slope_start = std::max(across.lower, yAxis->range().lower - memory);
  slope_end = std::min(slope_end, yAxis->range().upper - memory);
  draw_line({slope_start, slope_start + memory}, {slope_end, slope_end + memory},
            "memory " + format_rate(device_.bytes_per_second, "B/s"), false);
}

void RooflinePlot::draw_points(QPainter& painter) const {
  const auto draw_point = [&](size_t i, float opacity) {
    QColor fill = points_[i].colour;
    fill.setAlphaF(points_[i].is_off_scale() ? 0 : opacity);
    painter.setPen(QPen(blend(points_[i].colour, theme().text, 0.35), points_[i].is_off_scale() ? 1.5 : 1));
    painter.setBrush(fill);
    painter.drawEllipse(centre_of(i), radius_of(points_[i]), radius_of(points_[i]));
  };
  for (size_t i = 0; i < points_.size(); ++i) draw_point(i, 0.7F);
  if (!marked_) return;
  draw_point(*marked_, 1);
  const double ring = radius_of(points_[*marked_]) + 3;
  painter.setPen(QPen(theme().text, 2));
  painter.setBrush(Qt::NoBrush);
  painter.drawEllipse(centre_of(*marked_), ring, ring);
}

}  // namespace wg
