#include "views/roofline/roofline_view.h"

#include <QHeaderView>
#include <QTreeView>

#include "engine/base/text.h"
#include "views/common/table.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/roofline/roofline_plot.h"

namespace wg {
namespace {

using namespace capture;

constexpr size_t kMostPoints = 2000;

std::vector<Column> figure_columns() { return {{"Figure"}, {"Value", 16, true}}; }

QString format_intensity(double intensity) {
  return std::isinf(intensity) ? "no DRAM traffic"
                               : QString::number(intensity, 'f', intensity < 10 ? 2 : 0) + " FLOP/B";
}

// What is not known has no row.
std::vector<Row> figure_rows(const Work& work, const std::optional<Occupancy>& occupancy) {
  std::vector<Row> rows;
  const auto add = [&](const QString& name, const QString& text, std::optional<double> bar = {}) {
    rows.push_back({{{.text = name, .muted = true}, {.text = text, .bar = bar}}});
  };
  const auto add_share = [&](const QString& name, double share) {
    if (!std::isnan(share)) add(name, format_share(share), std::min(share, 1.0));
  };
  const auto add_size = [&](const QString& name, double bytes) {
    if (!std::isnan(bytes)) add(name, qs(format_bytes(std::llround(bytes))));
  };
  const auto add_rate = [&](const QString& name, double rate, std::string_view unit) {
    if (!std::isnan(rate)) add(name, qs(format_rate(rate, unit)));
  };
  if (work.bound != Bound::Unknown) add("Bound by", qs(name_of(work.bound)));
  add_share("Memory ceiling", work.memory_share);
  add_share("fp32 ceiling", work.fp32_share);
  add_share("Tensor ceiling", work.tensor_share);
  if (!std::isnan(work.duration_ns)) add("Time", qs(format_duration(work.duration_ns)));
  add_rate("Memory", work.bytes_per_second(), "B/s");
  add_rate("Arithmetic", work.flops_per_second(), "FLOP/s");
  if (!std::isnan(work.flops_per_byte())) add("Intensity", format_intensity(work.flops_per_byte()));
  if (work.basis != Basis::Counters) add_size("Bytes", work.bytes);
  add_size("DRAM read", work.counters.dram_read_bytes);
  add_size("DRAM written", work.counters.dram_write_bytes);
  add_share("L2 hit rate", work.counters.l2_hit_percent / 100);
  add_share("SM throughput", work.counters.sm_percent / 100);
  add_share("Tensor pipe", work.counters.tensor_percent / 100);
  add_share("Achieved occupancy", work.counters.occupancy_percent / 100);
  if (occupancy) add_share("Possible occupancy", occupancy->share);
  if (occupancy && occupancy->limit != Occupancy::Limit::None) add("Occupancy limit", qs(name_of(occupancy->limit)));
  return rows;
}

QString describe_point(const Reader& reader, const Workload& workload) {
  const Work& work = workload.work;
  const auto with_share = [](const std::string& rate, double share) {
    return qs(rate) + (std::isnan(share) ? "" : ", " + format_share(share) + " of the ceiling");
  };
  return QStringList{qs(name_of(reader, workload)),
                     qs(format_duration(workload.total_ns) + " in " + counted(workload.passes, "pass", "passes")) +
                         ", grid " + format_extent(reader.launch(workload.launch).grid),
                     with_share(format_rate(work.bytes_per_second(), "B/s"), work.memory_share),
                     with_share(format_rate(work.flops_per_second(), "FLOP/s"), work.arithmetic_share()),
                     format_intensity(work.flops_per_byte()) + ", by " + qs(name_of(work.basis))}
      .join('\n');
}

QString describe_source(const Workload& workload, const Work& work, bool has_own_counters) {
  QStringList sentences;
  if (work.basis == Basis::None) return "No counters were read for this kernel and grid.";
  if (work.basis == Basis::Counts) {
    sentences << (workload.is_group ? "The engine's counts for the whole group." : "The engine's counts.");
  } else if (work.basis == Basis::Shapes) {
    sentences << "From its operator's shapes, as the mean of its kernel and grid.";
  } else if (has_own_counters || workload.passes == 1) {
    sentences << "This pass's counters.";
  } else {
    sentences << "The mean of " + qs(counted(workload.counted, "pass", "passes")) + " like it.";
  }
  if (work.bound == Bound::Cache) sentences << "Faster than memory, so a cache serves it.";
  return sentences.join(' ');
}

}  // namespace

RooflineView::RooflineView(Session& shared)
    : View(shared, "Roofline"),
      jobs_([this](const QString& message) { body_->show_reason(as_sentence(message)); }),
      plot_(new RooflinePlot),
      basis_(new ElidedLabel({}, "muted")),
      name_(new ElidedLabel({}, "strong")),
      note_(make_paragraph({}, "muted")),
      figures_(new TableModel(figure_columns(), this)) {
  auto* content = new QWidget;
  auto* row = new QHBoxLayout(content);
  row->setContentsMargins({});
  row->setSpacing(0);
  QVBoxLayout* left = make_column();
  QHBoxLayout* bar = add_bar(left);
  bar->addWidget(basis_, 1);
  bar->addWidget(make_tool_button("fit", "Fit the plot", [this] { plot_->fit(); }));
  left->addWidget(plot_, 1);
  row->addLayout(left, 1);

  auto* panel = new QWidget;
  panel->setFixedWidth(fontMetrics().horizontalAdvance(QString(38, '0')));
  QVBoxLayout* right = make_column(panel);
  QVBoxLayout* heading = make_column();
  heading->setContentsMargins(6, 4, 6, 4);
  heading->addWidget(name_);
  heading->addWidget(note_);
  right->addLayout(heading);
  QTreeView* table = make_table(figures_, figure_columns());
  table->header()->hide();
  right->addWidget(table, 1);
  row->addWidget(panel);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));

  basis_->setObjectName("roofline basis");
  note_->setObjectName("roofline note");
  plot_->on_click = [this](size_t point) { session().select({plotted_[point]->pass_launch, plotted_[point]->pass}); };
}

void RooflineView::capture_changed() {
  plotted_.clear();
  roofline_ = {};
  plot_->show_points({}, {});
  body_->show_reason("Reading…");
}

void RooflineView::range_changed() {
  jobs_.start(
      [open = shown(), range = session().range()](const Progress& progress) {
        return std::pair(analyse_roofline(open->reader, open->timing, progress),
                         range ? open->timeline.launches_between(range->start_ns, range->end_ns) : std::vector<Id>());
      },
      [this](std::pair<Roofline, std::vector<Id>> loaded) { show_roofline(std::move(loaded.first), loaded.second); });
}

void RooflineView::show_roofline(Roofline roofline, const std::vector<Id>& launches_in_range) {
  plotted_.clear();
  roofline_ = std::move(roofline);
  std::vector<const Workload*> known = roofline_.points();
  if (known.empty()) return explain_absence();
  if (session().range()) {
    std::set<const Workload*> in_range;
    for (const Id launch : launches_in_range) in_range.insert(roofline_.workload_of(launch));
    std::erase_if(known, [&](const Workload* workload) { return !in_range.contains(workload); });
    if (known.empty()) return body_->show_reason("No pass in the range has a point here.", "Clear the range.");
  }
  std::vector<RooflinePlot::Point> points;
  for (const Workload* workload : known) {
    const Work& work = workload->work;
    const bool has_place = work.bytes_per_second() + work.flops_per_second() > 0 && workload->total_ns > 0;
    if (!has_place || points.size() == kMostPoints) continue;
    plotted_.push_back(workload);
    points.push_back({work.bytes_per_second(), work.flops_per_second(), workload->total_ns,
                      shown()->colour_of(workload->launch), describe_point(shown()->reader, *workload)});
  }
  QString basis = (session().range() ? "The kernels that run in the range. " : "") + qs(describe_basis(roofline_));
  if (roofline_.device.bytes_per_second <= 0) basis += " No ceilings were measured.";
  if (points.size() < known.size()) basis += QString(" %1 of %2 are plotted.").arg(points.size()).arg(known.size());
  if (std::ranges::any_of(points, &RooflinePlot::Point::is_off_scale)) basis += " Hollow points lie off the scale.";
  basis_->setText(basis);
  plot_->show_points(roofline_.device, std::move(points));
  body_->show_content();
  selection_changed();
}

void RooflineView::explain_absence() {
  if (shown()->timing.steps.empty())
    return body_->show_reason("No passes were captured.", qs(why_no_passes(shown()->reader)));
  for (const Loss& loss : shown()->reader.losses()) {
    if (loss.kind == "counters") return body_->show_reason("No counters could be read.", as_sentence(qs(loss.detail)));
  }
  const Reader& reader = shown()->reader;
  body_->show_reason(qs(describe_basis(roofline_)), qs(kHowToGetPoints));
  if (shown()->has_program() && reader.kernels().front().api == "cuda")
    body_->offer("Set up a recording with --counters", [this] { session().rerun({"--counters"}); });
}

void RooflineView::selection_changed() {
  const Selection& selection = session().selection();
  const Workload* workload = roofline_.workload_of(selection.launch);
  if (workload == nullptr) return;
  const auto place = std::ranges::find(plotted_, workload);
  plot_->mark(place == plotted_.end() ? std::nullopt : std::optional<size_t>(place - plotted_.begin()));

  const Reader& reader = shown()->reader;
  const CountedPass* own = roofline_.counters_of(selection.pass);
  const Work work = own == nullptr ? workload->work : work_of(roofline_.device, own->counters);
  name_->setText(qs(name_of(reader, *workload)));
  note_->setText(describe_source(*workload, work, own != nullptr));
  figures_->set_rows(
      figure_rows(work, occupancy_of(roofline_.device, reader.kernel(reader.launch(selection.launch).kernel))));
}

}  // namespace wg
