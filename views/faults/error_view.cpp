#include "views/faults/error_view.h"

#include "views/common/plot_style.h"

namespace wg {
namespace {

using capture::Comparison;

// Ticks at powers of ten. The ends of the axis stand for the errors that a logarithm has no place for.
class DecadeTicker : public QCPAxisTicker {
 public:
  DecadeTicker(int lowest, int highest) : lowest_(lowest), highest_(highest) {}

 protected:
  double getTickStep(const QCPRange& /*range*/) override { return 1; }
  QVector<double> createTickVector(double /*step*/, const QCPRange& /*range*/) override {
    QVector<double> ticks{double(lowest_ - 1)};
    for (int power = lowest_; power <= highest_; power += (highest_ - lowest_) / 8 + 1) ticks << power;
    return ticks << highest_ + 1;
  }
  QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override {
    if (tick < lowest_ || tick > highest_) return tick < lowest_ ? "0" : "Inf";
    return QString("1e%1").arg(tick);
  }

 private:
  int lowest_;
  int highest_;
};

}  // namespace

ErrorView::ErrorView(Session& shared)
    : View(shared, "Errors"), plot_(new QCustomPlot), cursor_(new QCPItemStraightLine(plot_)) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->addLayout(legend_ = new QHBoxLayout);
  bar->addWidget(readout_ = new ElidedLabel, 1);
  readout_->setObjectName("error readout");
  readout_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  column->addWidget(plot_, 1);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));

  plot_->setObjectName("error plot");
  plot_->setToolTip(
      plain_tooltip("Relative L2 error of each group's output, by step.\n"
                    "Local: against the reference fed the device's own inputs, so the kernel's doing.\n"
                    "Accumulated: against the reference run from the start, so the drift."));
  plot_->axisRect()->setMinimumMargins({46, 10, 14, 0});
  plot_->xAxis->setTicker(QSharedPointer<IndexTicker>::create());
  plot_->xAxis->grid()->setVisible(false);
  plot_->yAxis->setNumberFormat("g");
  plot_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
  plot_->axisRect()->setRangeDrag(Qt::Horizontal);
  plot_->axisRect()->setRangeZoom(Qt::Horizontal);
  connect(plot_->xAxis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this, [this](const QCPRange& range) {
    if (!shown() || shown()->timing.steps.empty()) return;
    const QSignalBlocker quiet(plot_->xAxis);
    plot_->xAxis->setRange(range.bounded(-0.5, std::max(0.0, double(shown()->timing.steps.back().step)) + 0.5));
  });
  connect(plot_, &QCustomPlot::mousePress, this, [this](QMouseEvent* event) {
    if (event->button() == Qt::LeftButton) select_near(plot_->xAxis->pixelToCoord(event->position().x()));
  });
  connect(plot_, &QCustomPlot::mouseDoubleClick, this, [this] { session().reveal("Tensor"); });
  make_saveable(plot_, "errors.png");
}

double ErrorView::step_of(Id launch) const {
  const capture::StepTiming* step = shown()->timing.step_of(launch);
  return step == nullptr ? 0 : double(step->step);
}

void ErrorView::capture_changed() {
  if (shown()->comparisons.all().empty()) {
    if (!shown()->has_tensors()) {
      return body_->show_reason("This capture has no graph of tensors, so no reference to take errors against.",
                                "Compare shows where its values part from another capture's.");
    }
    body_->show_reason("No errors were taken.", "--check compares every group with the reference.");
    if (!shown()->reader.info("model").empty())
      body_->offer("Set up a run with --check", [this] { session().rerun({"--check"}); });
  }
}

void ErrorView::range_changed() {
  in_range_.clear();
  if (shown()->comparisons.all().empty()) return;
  double first = INFINITY;
  double last = 0;
  for (const capture::LaunchComparison& one : shown()->comparisons.all()) {
    if (!shown()->lies_in({one.launch, one.comparison.pass}, session().range())) continue;
    in_range_.push_back(one);
    first = std::min(first, step_of(one.launch));
    last = std::max(last, step_of(one.launch));
  }
  if (in_range_.empty()) return body_->show_reason("No group with an error is in the range.", "Clear the range.");
  fill_plot();
  plot_->xAxis->setRange(first - 0.5, last + 0.5);
  body_->show_content();
}

void ErrorView::changeEvent(QEvent* event) {
  if (event->type() == QEvent::PaletteChange && !in_range_.empty()) fill_plot();
}

void ErrorView::fill_plot() {
  const capture::ErrorRange range =
      capture::error_range(shown()->comparisons, {&Comparison::local_error, &Comparison::accumulated_error});
  const int lowest = static_cast<int>(std::floor(std::log10(range.least)));
  const int highest = static_cast<int>(std::ceil(std::log10(range.most)));
  const auto height_of = [&](double error) {
    return std::clamp(std::log10(std::max(error, 0.0)), lowest - 1.0, highest + 1.0);
  };
  plot_->clearGraphs();
  clear_layout(legend_);
  const auto add_series = [&](const QString& name, const QColor& colour, QCPScatterStyle::ScatterShape shape,
                              int size) {
    QCPGraph* graph = plot_->addGraph();
    graph->setPen(colour);
    graph->setAdaptiveSampling(false);
    graph->setScatterStyle({shape, QPen(colour, 1.5), Qt::NoBrush, double(size)});
    add_legend_entry(legend_, colour, name);
    return graph;
  };
  QCPGraph* accumulated = add_series("accumulated", 0xe8902e, QCPScatterStyle::ssSquare, 4);
  QCPGraph* local = add_series("local", theme().accent, QCPScatterStyle::ssDisc, 4);
  local->setLineStyle(QCPGraph::lsNone);
  QCPGraph* faults =
      shown()->faulty_launches.empty() ? nullptr : add_series("fault", theme().fault, QCPScatterStyle::ssCircle, 13);
  if (faults != nullptr) faults->setLineStyle(QCPGraph::lsNone);
  for (const auto& [launch, comparison] : in_range_) {
    const auto add = [this, &height_of, launch = launch](QCPGraph* graph, double error) {
      if (!std::isnan(error)) graph->addData(step_of(launch), height_of(error));
    };
    add(accumulated, comparison.accumulated_error);
    add(local, comparison.local_error);
    if (shown()->faulty_launches.contains(launch)) add(faults, comparison.local_error);
  }
  plot_->yAxis->setTicker(QSharedPointer<DecadeTicker>::create(lowest, highest));
  const double margin = (highest - lowest + 2) * 0.05;
  plot_->yAxis->setRange(lowest - 1 - margin, highest + 1 + margin);
  for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) style_axis(*axis, font());
  plot_->yAxis->grid()->setPen(blend(theme().base, theme().border, 0.6));
  plot_->yAxis->grid()->setZeroLinePen(Qt::NoPen);
  cursor_->setPen(QPen(theme().selection, 7));
  cursor_->setLayer("grid");
  plot_->setBackground(theme().base);
  plot_->replot(QCustomPlot::rpQueuedReplot);
}

void ErrorView::select_near(double step) {
  if (in_range_.empty()) return;
  const capture::LaunchComparison nearest =
      std::ranges::min(in_range_, {}, [&](const auto& one) { return std::abs(step_of(one.launch) - step); });
  session().select({nearest.launch, nearest.comparison.pass, nearest.comparison.slot});
}

void ErrorView::selection_changed() {
  const Id launch = session().selection().launch;
  cursor_->point1->setCoords(step_of(launch), 0);
  cursor_->point2->setCoords(step_of(launch), 1);
  const auto& all = shown()->comparisons.all();
  const auto found = std::ranges::find(all, launch, &capture::LaunchComparison::launch);
  readout_->setText(found == all.end()
                        ? QString()
                        : QString("%1  ·  local %2  ·  accumulated %3")
                              .arg(qs(shown()->reader.launch(launch).name), format_error(found->comparison.local_error),
                                   format_error(found->comparison.accumulated_error)));
  plot_->replot(QCustomPlot::rpQueuedReplot);
}

}  // namespace wg
