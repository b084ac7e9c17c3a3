#include "views/tensor/plot_pane.h"

#include <QComboBox>

#include "views/common/widgets.h"
#include "views/tensor/band_plot.h"
#include "views/tensor/scale_box.h"

namespace wg {

PlotPane::PlotPane(const TensorPlots::Picked& picked, const Jobs::Failed& failed)
    : kind_(new QComboBox),
      pages_(new QStackedWidget),
      heat_(new TensorPlots(picked, failed)),
      line_(new BandPlot("line plot")),
      jobs_(failed) {
  auto* column = make_column(this);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(kind_);
  kind_->setObjectName("plot kind");
  kind_->addItems({"Heat map", "Along row", "Down column"});
  kind_->setToolTip("A heat map, or a line through the current element");
  bar->addWidget(new ScaleBox([this](const ScaleChoice& choice) {
    heat_->set_scale(choice);
    line_->set_scale(choice);
  }));
  bar->addStretch();
  column->addWidget(pages_, 1);
  pages_->addWidget(heat_);
  pages_->addWidget(line_);
  connect(kind_, &QComboBox::currentIndexChanged, this, [this](int kind) {
    pages_->setCurrentIndex(kind == kHeatMap ? 0 : 1);
    load_line();
  });
  line_->on_pick = [this, picked](const capture::ProfilePoint& point) {
    if (!shown_.capture) return;
    if (shown_.slice.wrap > 0 && kind_->currentIndex() == kAlongRow)
      return picked(point.place / shown_.slice.wrap, point.place % shown_.slice.wrap);
    if (shown_.rows() == 1) return picked(0, point.place);
    kind_->currentIndex() == kAlongRow&& shown_.columns() > 1 ? picked(row_, point.place)
                                                              : picked(point.place, column_);
  };
  line_->on_zoom = [this] { reload_soon_.start(); };
  reload_soon_.setSingleShot(true);
  reload_soon_.setInterval(40);
  connect(&reload_soon_, &QTimer::timeout, this, &PlotPane::load_line);
}

void PlotPane::set_slice(ShownSlice shown) {
  if (shown.rows() != shown_.rows() || shown.columns() != shown_.columns()) {
    row_ = column_ = 0;
    is_marked_ = false;
  }
  shown_ = std::move(shown);
  heat_->set_slice(shown_);
  load_line();
}

void PlotPane::mark(int64_t row, int64_t column) {
  heat_->mark(row, column);
  if (std::exchange(is_marked_, true) && row == row_ && column == column_) return;
  row_ = row;
  column_ = column;
  load_line();
}

// A wrapped vector's rows follow one another, and a slice of one row or one column has only that line.
capture::ElementLine PlotPane::line() const {
  const int64_t count = element_count(shown_.value.shape);
  if (shown_.slice.wrap > 0 && (kind_->currentIndex() == kAlongRow || shown_.rows() == 1)) return {0, 1, count};
  if (shown_.slice.wrap > 0) return {column_, shown_.slice.wrap, divide_up(count - column_, shown_.slice.wrap)};
  const bool is_along_row = shown_.rows() == 1 || (kind_->currentIndex() == kAlongRow && shown_.columns() > 1);
  const int64_t origin = is_along_row ? shown_.element_at(row_, 0) : shown_.element_at(0, column_);
  const int64_t second = is_along_row ? shown_.element_at(row_, 1) : shown_.element_at(1, column_);
  return {origin, std::max<int64_t>(second - origin, 1), is_along_row ? shown_.columns() : shown_.rows()};
}

void PlotPane::load_line() {
  if (!shown_.capture || kind_->currentIndex() == kHeatMap) return jobs_.cancel();
  const capture::ElementLine elements = line();
  // "[0, :, 3]", as NumPy would take it.
  const Shape& shape = shown_.value.shape;
  const Shape first = unravel(elements.origin, shape);
  const Shape second = unravel(elements.origin + (elements.count > 1 ? elements.stride : 0), shape);
  QStringList index;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    index << (first[axis] == second[axis] ? QString::number(first[axis]) : ":");
  if (shown_.slice.wrap > 0 && elements.stride > 1)
    index = QStringList{QString("%1::%2").arg(elements.origin).arg(elements.stride)};
  line_->set_axis("[" + index.join(", ") + "]", 0, elements.count - 1);
  line_->mark(is_marked_ ? std::optional((shown_.element_at(row_, column_) - elements.origin) / elements.stride)
                         : std::nullopt);
  reload_soon_.stop();
  jobs_.start(
      [shown = shown_, elements, places = line_->visible(), most = std::max(width(), 64)](const Progress& progress) {
        return capture::profile_line(shown.capture->reader, shown.value, elements, places.first, places.second, most,
                                     progress);
      },
      [this](std::vector<capture::ProfilePoint> points) { line_->set_points(std::move(points)); });
}

}  // namespace wg
