#include "views/tensor/plots.h"

#include <cmath>

#include "views/tensor/scale_axis.h"

namespace wg {

struct HeatPicture {
  QImage image;
  capture::Region region;
  ValueScale scale;
  std::vector<QPoint> rare_cells;  // Those with a NaN or an infinity, where they are few.
};

namespace {

QCPColorGradient viridis() {
  constexpr std::array<QRgb, 9> kStops = {0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c,
                                          0x28ae80, 0x5ec962, 0xaddc30, 0xfde725};
  QCPColorGradient gradient;
  for (size_t i = 0; i < kStops.size(); ++i) gradient.setColorStopAt(double(i) / (kStops.size() - 1), kStops[i]);
  return gradient;
}

// Never empty, so that a constant tensor has a scale too.
QCPRange range_of(double min, double max) {
  if (!(min <= max)) return {0, 1};
  const double margin = min == max ? std::max(1.0, std::abs(min)) : 0;
  return {min - margin, max + margin};
}

// Element i covers i - 0.5 to i + 0.5 of its axis.
QCPRange whole_axis(int64_t count) { return {-0.5, double(std::max<int64_t>(count, 1)) - 0.5}; }

std::pair<int64_t, int64_t> visible_elements(const QCPAxis& axis) {
  const int64_t first = std::max<int64_t>(0, std::llround(axis.range().lower));
  return {first, static_cast<int64_t>(std::ceil(axis.range().upper + 0.5)) - first};
}

// QCPColorMap paints an infinity as the lowest value and cannot show an axis of one element, so cells are coloured
// here.
HeatPicture colour_cells(const capture::HeatMap& map, const ScaleChoice& choice) {
  constexpr size_t kMostRare = 64;
  HeatPicture picture{QImage(static_cast<int>(map.columns), static_cast<int>(map.rows), QImage::Format_ARGB32),
                      map.region, ValueScale(choice, map.min, map.max, map.cells)};
  QCPColorGradient gradient = viridis();
  for (int row = 0; row < map.rows; ++row) {
    for (int column = 0; column < map.columns; ++column) {
      const double value = map.cells[row * map.columns + column];
      const QRgb colour = std::isfinite(value)
                              ? gradient.color(std::clamp(picture.scale.share_of(value), 0.0, 1.0), {0, 1})
                              : (std::isnan(value) ? kNanColour : kInfColour);
      picture.image.setPixel(column, row, colour);
      if (!std::isfinite(value) && picture.rare_cells.size() <= kMostRare) picture.rare_cells.emplace_back(column, row);
    }
  }
  if (picture.rare_cells.size() > kMostRare) picture.rare_cells.clear();
  return picture;
}

// What the pass left alone fades, and the cells past the end of a wrapped value vanish.
void fade_cells(QImage& image, const capture::HeatMap& map, const ShownSlice& shown) {
  constexpr int kFaded = 70;
  const auto fade_all_but = [&](const std::vector<capture::ElementRange>& ranges, int alpha) {
    const std::vector<bool> kept = capture::cells_within(map, shown.value.shape, shown.slice, ranges);
    for (int cell = 0; cell < std::ssize(kept); ++cell) {
      if (kept[cell]) continue;
      const QPoint at(cell % image.width(), cell / image.width());
      image.setPixel(at, qRgba(qRed(image.pixel(at)), qGreen(image.pixel(at)), qBlue(image.pixel(at)), alpha));
    }
  };
  if (shown.changed) fade_all_but(*shown.changed, kFaded);
  const int64_t count = element_count(shown.value.shape);
  if (shown.slice.wrap > 0 && count % shown.slice.wrap != 0) fade_all_but({{0, count}}, 0);
}

}  // namespace

class HeatLayer : public QCPLayerable {
 public:
  explicit HeatLayer(QCustomPlot* plot) : QCPLayerable(plot, "main") {}

  HeatPicture picture;
  bool is_sample = false;
  std::optional<capture::Region> marked;

 protected:
  void applyDefaultAntialiasingHint(QCPPainter* painter) const override { painter->setAntialiasing(false); }
  QRect clipRect() const override { return parentPlot()->axisRect()->rect(); }

  void draw(QCPPainter* painter) override {
    const QImage& image = picture.image;
    if (image.isNull()) return;
    const QRectF whole = pixels_of(picture.region);
    painter->drawImage(whole, image);
    const QSizeF cell(whole.width() / image.width(), whole.height() / image.height());
    for (const QPoint& rare : picture.rare_cells) {
      const QRectF box(whole.topLeft() + QPointF(rare.x() * cell.width(), rare.y() * cell.height()), cell);
      painter->fillRect(large_enough(box, kLeastCell), image.pixel(rare));
    }
    if (is_sample) {
      const QRect strip(clipRect().topLeft(), QSize(clipRect().width(), parentPlot()->fontMetrics().height() + 6));
      painter->fillRect(strip, QColor(0, 0, 0, 160));
      painter->setPen(Qt::white);
      painter->drawText(strip, Qt::AlignCenter, "A sample; reading every element…");
    }
    if (!marked) return;
    // It lies clear of the element, and of the cell that stands for it.
    const QRectF box = large_enough(pixels_of(*marked), kLeastCell + 2).adjusted(-2, -2, 2, 2);
    painter->setPen(QPen(Qt::black, 3));
    painter->drawRect(box);
    painter->setPen(QPen(Qt::white, 1));
    painter->drawRect(box);
  }

 private:
  static constexpr double kLeastCell = 6;

  static QRectF large_enough(const QRectF& box, double least) {
    QRectF grown(QPointF(), box.size().expandedTo({least, least}));
    grown.moveCenter(box.center());
    return grown;
  }

  QRectF pixels_of(const capture::Region& cells) const {
    const auto corner = [this](int64_t row, int64_t column) {
      return QPointF(parentPlot()->xAxis->coordToPixel(double(column) - 0.5),
                     parentPlot()->yAxis->coordToPixel(double(row) - 0.5));
    };
    return {corner(cells.row, cells.column), corner(cells.row + cells.rows, cells.column + cells.columns)};
  }
};

TensorPlots::TensorPlots(Picked picked, const Jobs::Failed& failed, bool has_histogram)
    : has_histogram_(has_histogram),
      heat_(new QCustomPlot),
      scale_(new QCPColorScale(heat_)),
      layer_(new HeatLayer(heat_)),
      histogram_(new QCustomPlot),
      bars_(new QCPBars(histogram_->xAxis, histogram_->yAxis)),
      heat_jobs_(failed),
      histogram_jobs_(failed) {
  auto* column = make_column(this);
  column->addWidget(heat_, 4);
  column->addWidget(histogram_, 1);
  heat_->setObjectName("heat map");

  heat_->plotLayout()->addElement(0, 1, scale_);
  heat_->plotLayout()->setColumnSpacing(0);
  heat_->axisRect()->setMinimumMargins({36, 10, 6, 0});
  auto* margins = new QCPMarginGroup(heat_);
  heat_->axisRect()->setMarginGroup(QCP::msTop | QCP::msBottom, margins);
  scale_->setMarginGroup(QCP::msTop | QCP::msBottom, margins);
  scale_->setGradient(viridis());
  scale_->setBarWidth(8);
  scale_->setRangeDrag(false);
  scale_->setRangeZoom(false);
  scale_->setDataRange({0, 1});
  heat_->yAxis->setRangeReversed(true);
  heat_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
  for (QCPAxis* axis : {heat_->xAxis, heat_->yAxis}) {
    axis->setTicker(QSharedPointer<IndexTicker>::create());
    connect(axis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this, [this, axis](const QCPRange& range) {
      const QCPRange whole = whole_axis(axis == heat_->xAxis ? shown_.columns() : shown_.rows());
      const QSignalBlocker quiet(axis);
      axis->setRange((range.size() < 1 ? QCPRange(range.center() - 0.5, range.center() + 0.5) : range)
                         .bounded(whole.lower, whole.upper));
      reload_soon_.start();
    });
  }
  connect(heat_, &QCustomPlot::mousePress, this, [this, picked = std::move(picked)](QMouseEvent* event) {
    if (event->button() != Qt::LeftButton || !heat_->axisRect()->rect().contains(event->pos())) return;
    picked(std::llround(heat_->yAxis->pixelToCoord(event->position().y())),
           std::llround(heat_->xAxis->pixelToCoord(event->position().x())));
  });
  connect(heat_, &QCustomPlot::mouseDoubleClick, this, &TensorPlots::fit);
  heat_->addAction("Zoom to fit", this, [this] { fit(); });
  reload_soon_.setSingleShot(true);
  reload_soon_.setInterval(40);
  connect(&reload_soon_, &QTimer::timeout, this, &TensorPlots::load_heat_map);

  histogram_->setMinimumHeight(44);
  histogram_->setMaximumHeight(140);
  histogram_->setToolTip("Histogram of the whole tensor. Heights are logarithmic, so that outliers show.");
  histogram_->axisRect()->setMinimumMargins({36, 4, 24, 0});
  histogram_->yAxis->setVisible(false);
  histogram_->xAxis->setNumberFormat("g");
  bars_->setPen(Qt::NoPen);
  bars_->setAntialiased(false);
  make_saveable(heat_, "heat-map.png");
  make_saveable(histogram_, "histogram.png");
  restyle();
}

void TensorPlots::restyle() {
  for (QCPAxis* axis : {heat_->xAxis, heat_->yAxis, histogram_->xAxis}) axis->grid()->setVisible(false);
  for (QCPAxis* axis : scale_->axis()->axisRect()->axes() + QList{heat_->xAxis, heat_->yAxis, histogram_->xAxis})
    style_axis(*axis, font());
  histogram_->xAxis->setBasePen(theme().border);
  bars_->setBrush(theme().accent);
  for (QCustomPlot* plot : {heat_, histogram_}) {
    plot->setBackground(theme().base);
    plot->replot(QCustomPlot::rpQueuedReplot);
  }
}

void TensorPlots::changeEvent(QEvent* event) {
  if (event->type() == QEvent::PaletteChange) restyle();
}

void TensorPlots::resizeEvent(QResizeEvent* /*event*/) {
  constexpr int kLeastHeightForBoth = 220;
  histogram_->setVisible(has_histogram_ && height() >= kLeastHeightForBoth);
  heat_->yAxis->ticker()->setTickCount(std::clamp(height() / 45, 1, 5));
  reload_soon_.start();
}

void TensorPlots::set_slice(ShownSlice shown) {
  const ShownSlice old = std::exchange(shown_, std::move(shown));
  if (old.rows() != shown_.rows() || old.columns() != shown_.columns()) {
    layer_->picture = {};
    layer_->marked.reset();
    fit();
  }
  load_heat_map();
  if (!old.has_value_of(shown_)) {
    histogram_jobs_.cancel();
    histogram_is_stale_ = true;
  }
}

void TensorPlots::set_scale(const ScaleChoice& choice) {
  if (std::exchange(choice_, choice) == choice) return;
  histogram_is_stale_ = true;
  load_heat_map();
}

void TensorPlots::mark(int64_t row, int64_t column) {
  layer_->marked = capture::Region{row, column, 1, 1};
  heat_->replot(QCustomPlot::rpQueuedReplot);
}

void TensorPlots::fit() {
  heat_->xAxis->setRange(whole_axis(shown_.columns()));
  heat_->yAxis->setRange(whole_axis(shown_.rows()));
  heat_->replot(QCustomPlot::rpQueuedReplot);
}

void TensorPlots::load_heat_map() {
  reload_soon_.stop();
  if (!shown_.capture) return heat_jobs_.cancel();
  capture::Region region;
  std::tie(region.row, region.rows) = visible_elements(*heat_->yAxis);
  std::tie(region.column, region.columns) = visible_elements(*heat_->xAxis);
  // A cell is over a pixel wide, so that scaling the picture never drops the one that holds a NaN.
  const QSize cells = ((heat_->size() - QSize(120, 40)) / 2).expandedTo({8, 8});
  heat_jobs_.start(
      [shown = shown_, region, cells](const Progress& progress) {
        return capture::sampled_heat_map(shown.capture->reader, shown.value, shown.slice, cells.height(), cells.width(),
                                         region, progress);
      },
      [this, region, cells](const std::optional<capture::HeatMap>& sample) {
        if (sample) show_heat_map(colour_cells(*sample, choice_), true);
        load_every_element(region, cells);
      });
}

void TensorPlots::load_every_element(const capture::Region& region, const QSize& cells) {
  heat_jobs_.start(
      [shown = shown_, region, cells, choice = choice_](const Progress& progress) {
        const capture::HeatMap map = capture::heat_map(shown.capture->reader, shown.value, shown.slice, cells.height(),
                                                       cells.width(), region, progress);
        HeatPicture picture = colour_cells(map, choice);
        fade_cells(picture.image, map, shown);
        return picture;
      },
      [this](const HeatPicture& picture) { show_heat_map(picture, false); });
}

void TensorPlots::show_heat_map(const HeatPicture& picture, bool is_sample) {
  layer_->picture = picture;
  layer_->is_sample = is_sample;
  heat_->setProperty("picture", is_sample ? "sample" : "exact");
  label_axis(*scale_->axis(), picture.scale, heat_->height() - 30);
  heat_->replot(QCustomPlot::rpQueuedReplot);
  // Not before, since with two cores it could keep the first picture waiting.
  if (std::exchange(histogram_is_stale_, false)) load_histogram();
}

void TensorPlots::load_histogram() {
  if (!shown_.capture || !has_histogram_) return histogram_jobs_.cancel();
  constexpr int kBins = 96;
  // What lies beyond a narrower range falls into the outer bins.
  capture::Value value = shown_.value;
  if (choice_.range != ScaleChoice::Range::Whole) {
    value.stats.min = layer_->picture.scale.low();
    value.stats.max = layer_->picture.scale.high();
  }
  histogram_jobs_.start(
      [capture = shown_.capture, value](const Progress& progress) {
        return capture::histogram(capture->reader, value, kBins, progress);
      },
      [this](const capture::Histogram& histogram) {
        const QCPRange range = range_of(histogram.min, histogram.max);
        const double bin_width = (histogram.max - histogram.min) / kBins;
        bars_->data()->clear();
        double tallest = 1;
        for (size_t bin = 0; bin < histogram.counts.size(); ++bin) {
          if (histogram.counts[bin] == 0) continue;
          const double height = std::log1p(double(histogram.counts[bin]));
          bars_->addData(histogram.min + (double(bin) + 0.5) * bin_width, height);
          tallest = std::max(tallest, height);
        }
        bars_->setWidth(range.size() / kBins);
        histogram_->xAxis->setRange(range);
        histogram_->yAxis->setRange(0, tallest);
        histogram_->replot(QCustomPlot::rpQueuedReplot);
      });
}

}  // namespace wg
