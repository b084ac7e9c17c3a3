#include "views/tensor/band_plot.h"

#include "views/tensor/plots.h"
#include "views/tensor/scale_axis.h"

namespace wg {

BandPlot::BandPlot(const QString& name)
    : plot_(new QCustomPlot),
      min_(plot_->addGraph()),
      max_(plot_->addGraph()),
      mean_(plot_->addGraph()),
      nans_(plot_->addGraph()),
      infs_(plot_->addGraph()),
      marker_(new QCPItemStraightLine(plot_)) {
  make_column(this)->addWidget(plot_);
  plot_->setObjectName(name);
  plot_->setMinimumHeight(90);
  plot_->axisRect()->setMinimumMargins({36, 8, 14, 0});
  plot_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
  plot_->axisRect()->setRangeDrag(Qt::Horizontal);
  plot_->axisRect()->setRangeZoom(Qt::Horizontal);
  plot_->xAxis->setTicker(QSharedPointer<IndexTicker>::create());
  plot_->yAxis->setRange(-0.04, 1.14);
  max_->setChannelFillGraph(min_);
  marker_->setVisible(false);
  for (const auto& [graph, colour] : {std::pair{nans_, kNanColour}, {infs_, kInfColour}}) {
    graph->setLineStyle(QCPGraph::lsNone);
    graph->setScatterStyle(QCPScatterStyle(QCPScatterStyle::ssTriangleInverted, colour, colour, 8));
  }
  connect(plot_->xAxis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this, [this](const QCPRange& range) {
    const QSignalBlocker quiet(plot_->xAxis);
    const QCPRange wide = range.size() < 2 ? QCPRange(range.center() - 1, range.center() + 1) : range;
    plot_->xAxis->setRange(wide.bounded(double(bounds_.first) - 0.5, double(bounds_.second) + 0.5));
    on_zoom();
  });
  connect(plot_, &QCustomPlot::mousePress, this, [this](QMouseEvent* event) {
    const capture::ProfilePoint* point = point_near(event->position().x());
    // The call may replace both the function and the points.
    const auto pick = on_pick;
    if (event->button() == Qt::LeftButton && point != nullptr) pick(capture::ProfilePoint(*point));
  });
  connect(plot_, &QCustomPlot::mouseMove, this, [this](QMouseEvent* event) {
    const capture::ProfilePoint* point = point_near(event->position().x());
    if (point == nullptr) return plot_->setToolTip({});
    QString text = format_value(double(point->place)) + ": " + format_value(point->min);
    if (point->max > point->min) text += " to " + format_value(point->max) + ", mean " + format_value(point->mean);
    plot_->setToolTip(
        plain_tooltip(text + (point->has_nan ? "\nHolds NaN" : "") + (point->has_inf ? "\nHolds Inf" : "")));
  });
  connect(plot_, &QCustomPlot::mouseDoubleClick, this, &BandPlot::fit);
  make_saveable(plot_, "plot.png");
  restyle();
}

void BandPlot::restyle() {
  for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) {
    style_axis(*axis, font());
    axis->grid()->setZeroLinePen(Qt::NoPen);
  }
  plot_->xAxis->grid()->setVisible(false);
  plot_->xAxis->setBasePen(theme().border);
  plot_->xAxis->setLabelColor(theme().muted);
  plot_->xAxis->setLabelFont(font());
  plot_->xAxis->setLabelPadding(0);
  plot_->yAxis->grid()->setPen(blend(theme().base, theme().border, 0.6));
  for (QCPGraph* edge : {min_, max_}) edge->setPen(blend(theme().base, theme().accent, 0.6));
  QColor band = theme().accent;
  band.setAlpha(45);
  max_->setBrush(band);
  mean_->setPen(theme().accent);
  marker_->setPen(QPen(theme().text, 1, Qt::DashLine));
  plot_->setBackground(theme().base);
  redraw();
}

void BandPlot::changeEvent(QEvent* event) {
  if (event->type() == QEvent::PaletteChange) restyle();
}

void BandPlot::resizeEvent(QResizeEvent* /*event*/) { redraw(); }

void BandPlot::set_axis(const QString& title, int64_t first, int64_t last) {
  plot_->xAxis->setLabel(title);
  if (std::exchange(bounds_, {first, last}) != std::pair(first, last)) fit();
}

void BandPlot::fit() {
  plot_->xAxis->setRange(double(bounds_.first) - 0.5, double(bounds_.second) + 0.5);
  plot_->replot(QCustomPlot::rpQueuedReplot);
}

std::pair<int64_t, int64_t> BandPlot::visible() const {
  const QCPRange range = plot_->xAxis->range();
  return {static_cast<int64_t>(std::floor(range.lower)), static_cast<int64_t>(std::ceil(range.upper)) + 1};
}

void BandPlot::set_points(std::vector<capture::ProfilePoint> points) {
  points_ = std::move(points);
  redraw();
}

void BandPlot::set_scale(const ScaleChoice& choice) {
  choice_ = choice;
  redraw();
}

void BandPlot::mark(std::optional<int64_t> place) {
  marker_->setVisible(place.has_value());
  marker_->point1->setCoords(double(place.value_or(0)), 0);
  marker_->point2->setCoords(double(place.value_or(0)), 1);
  plot_->replot(QCustomPlot::rpQueuedReplot);
}

void BandPlot::redraw() {
  constexpr size_t kMostWithDots = 96;
  std::vector<double> sample;
  double min = NAN;
  double max = NAN;
  for (const capture::ProfilePoint& point : points_) {
    sample.push_back(point.min);
    if (point.max > point.min) sample.push_back(point.max);
    min = std::fmin(min, point.min);
    max = std::fmax(max, point.max);
  }
  const ValueScale scale(choice_, min, max, sample);
  for (QCPGraph* graph : {min_, max_, mean_, nans_, infs_}) graph->data()->clear();
  for (const capture::ProfilePoint& point : points_) {
    const auto x = double(point.place);
    for (const auto& [graph, value] : {std::pair{min_, point.min}, {max_, point.max}, {mean_, point.mean}})
      graph->addData(x, std::isfinite(value) ? std::clamp(scale.share_of(value), -0.03, 1.03) : NAN);
    if (point.has_nan) nans_->addData(x, 1.1);
    if (point.has_inf) infs_->addData(x, point.has_nan ? 1.05 : 1.1);
  }
  mean_->setScatterStyle(points_.size() <= kMostWithDots ? QCPScatterStyle(QCPScatterStyle::ssDisc, 4)
                                                         : QCPScatterStyle());
  label_axis(*plot_->yAxis, scale, height() - 40);
  plot_->setProperty("points", qlonglong(points_.size()));
  plot_->replot(QCustomPlot::rpQueuedReplot);
}

const capture::ProfilePoint* BandPlot::point_near(double x) const {
  if (points_.empty()) return nullptr;
  const double place = plot_->xAxis->pixelToCoord(x);
  const auto after =
      std::ranges::lower_bound(points_, place, {}, [](const auto& point) { return double(point.place); });
  if (after == points_.begin()) return &*after;
  const auto before = std::prev(after);
  return after == points_.end() || place - double(before->place) < double(after->place) - place ? &*before : &*after;
}

}  // namespace wg
