#include "views/memory/program_memory.h"

#include <QComboBox>
#include <QSplitter>
#include <QTreeView>

#include "capture/analysis/memory/memory_words.h"
#include "engine/base/text.h"
#include "views/common/shortening.h"
#include "views/common/table.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/memory/pool_plot.h"
#include "views/memory/usage_plot.h"

namespace wg {
namespace {

using capture::MemoryBy;

constexpr size_t kShownLeaks = 2;

std::vector<Column> holder_columns(MemoryBy by, bool has_growth) {
  std::vector<Column> columns{{by == MemoryBy::Kind ? "Kind" : (by == MemoryBy::Module ? "Module" : "Line")},
                              {"Live", 8, true},
                              {.title = "Count", .width = 6, .numeric = true, .spare = 1}};
  if (has_growth) columns.push_back({"An iteration", 11, true});
  return columns;
}

}  // namespace

ProgramMemory::ProgramMemory(Session& session)
    : session_(session),
      jobs_([this](const QString& message) { body_->show_reason(message); }),
      plot_jobs_([this](const QString& message) { body_->show_reason(message); }),
      moment_jobs_([this](const QString& message) { body_->show_reason(message); }) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(device_ = new QComboBox);
  bar->addWidget(by_ = new QComboBox);
  by_->addItems({"By kind", "By module", "By line"});
  by_->setObjectName("memory by");
  bar->addWidget(figures_ = new ElidedLabel({}, "muted"), 1);
  column->addLayout(findings_ = make_column());

  model_ = new TableModel(holder_columns(MemoryBy::Kind, false), this);
  table_ = make_table(model_, model_->columns());
  table_->setObjectName("holders");
  table_->setRootIsDecorated(false);
  auto* below = new QSplitter(Qt::Horizontal);
  below->addWidget(table_);
  below->addWidget(pool_ = new PoolPlot);
  below->setSizes({600, 400});
  auto* both = new QSplitter(Qt::Vertical);
  both->addWidget(usage_ = new UsagePlot);
  both->addWidget(below);
  both->setSizes({500, 500});
  column->addWidget(both, 1);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));

  connect(device_, &QComboBox::activated, this, &ProgramMemory::load_device);
  connect(by_, &QComboBox::currentIndexChanged, this, &ProgramMemory::load_series);
  connect(table_, &QTreeView::activated, this,
          [this](const QModelIndex& row) { show_source(row_stacks_.at(row.row())); });
  pool_->on_double_click = [this](Id stack) { show_source(stack); };
  usage_->on_click = [this](int64_t time_ns) { load_moment(time_ns); };
  usage_->on_drag = [this](int64_t from_ns, int64_t until_ns) {
    session_.set_range(TimeRange{double(from_ns), double(until_ns)});
  };
  usage_->on_double_click = [this] { session_.set_range(std::nullopt); };
}

void ProgramMemory::set_capture(std::shared_ptr<const OpenCapture> capture) {
  for (Jobs* jobs : {&jobs_, &plot_jobs_, &moment_jobs_}) jobs->cancel();
  capture_ = std::move(capture);
  overview_ = {};
  series_.reset();
  if (!capture_) return;
  body_->show_reason("Reading the allocations…");
  jobs_.start(
      [capture = capture_](const Progress& progress) {
        return Overview{capture::find_peaks(capture->reader, progress),
                        capture::find_out_of_memory(capture->reader, progress)};
      },
      [this](Overview overview) { show_overview(std::move(overview)); });
}

const capture::DevicePeaks& ProgramMemory::device() const { return overview_.devices.at(device_->currentIndex()); }

const capture::OutOfMemory* ProgramMemory::error() const {
  const auto found =
      std::ranges::find(overview_.errors, device().device, [](const auto& one) { return one.refusal.device; });
  return found != overview_.errors.end() ? &*found : nullptr;
}

void ProgramMemory::show_overview(Overview overview) {
  overview_ = std::move(overview);
  if (overview_.devices.empty()) return body_->show_reason("No allocations were recorded.");
  device_->clear();
  for (const capture::DevicePeaks& one : overview_.devices) {
    device_->addItem(
        qs(capture::describe_device(capture_->reader, one.device) + "  (" + format_bytes(one.peak().bytes) + ")"));
    if (!overview_.errors.empty() && overview_.errors.front().refusal.device == one.device)
      device_->setCurrentIndex(device_->count() - 1);
  }
  device_->setVisible(device_->count() > 1);
  load_device();
}

void ProgramMemory::load_device() {
  for (Jobs* jobs : {&plot_jobs_, &moment_jobs_}) jobs->cancel();
  holdings_.reset();
  jobs_.start(
      [capture = capture_, id = device().device](const Progress& progress) {
        return capture::find_growth(capture->reader, id, progress);
      },
      [this](capture::MemoryGrowth growth) {
        growth_ = std::move(growth);
        show_findings();
        const QSignalBlocker quiet(by_);
        by_->setCurrentIndex(
            static_cast<int>(growth_.lines.empty() && device().has_pool() ? MemoryBy::Kind : MemoryBy::Line));
        pool_->setVisible(device().has_pool());
        load_series();
        load_moment(error() != nullptr && error()->is_fatal ? error()->refusal.time_ns : device().peak().time_ns);
      });
}

void ProgramMemory::show_findings() {
  clear_layout(findings_);
  const auto add = [&](const std::string& title, const std::string& detail, const char* look,
                       const capture::MemoryOwner& owner) {
    QHBoxLayout* row = add_bar(findings_);
    row->addWidget(new ElidedLabel(without_folders(qs(title)), look));
    row->addWidget(new ElidedLabel(without_folders(qs(detail)), "muted"), 1);
    if (!owner.source.empty())
      row->addWidget(make_link("Show line", [this, stack = owner.stack] { show_source(stack); }));
  };
  if (const capture::OutOfMemory* refused = error())
    add(headline(*refused), advice_on(*refused), refused->is_fatal ? "fault" : "strong", refused->asker);
  for (const capture::GrowingLine& line : std::span(growth_.lines).first(std::min(growth_.lines.size(), kShownLeaks)))
    add(headline(line), describe(line), "strong", line.owner);
}

void ProgramMemory::load_series() {
  series_.reset();
  follow_range();
}

void ProgramMemory::follow_range() {
  if (overview_.devices.empty()) return;
  constexpr size_t kLeastColumns = 2048;
  const auto bound = [](double time_ns) { return static_cast<int64_t>(std::clamp(time_ns, 0.0, 4e18)); };
  const std::optional<TimeRange>& range = session_.range();
  const int64_t from_ns = range ? bound(range->start_ns) : 0;
  const int64_t until_ns = range ? bound(range->end_ns) : INT64_MAX;
  const auto by = static_cast<MemoryBy>(by_->currentIndex());
  std::vector<std::string> leaks;
  for (const capture::GrowingLine& line : std::span(growth_.lines).first(std::min(growth_.lines.size(), kShownLeaks)))
    leaks.push_back(name_by(line.owner, by));
  plot_jobs_.start(
      [capture = capture_, device = device(), known = series_, by, leaks, from_ns, until_ns](const Progress& progress) {
        UsagePlot::Content content{known ? *known
                                         : capture::choose_series(capture->reader, device, by, leaks, progress)};
        content.columns =
            capture::trace_memory(capture->reader, device, content.series, from_ns, until_ns, kLeastColumns, progress);
        return content;
      },
      [this, until_ns](UsagePlot::Content content) {
        content.iterations = growth_.iterations;
        content.peak_ns = device().peak().time_ns <= until_ns ? device().peak().time_ns : -1;
        if (error() != nullptr && error()->refusal.time_ns <= until_ns) content.refusal_ns = error()->refusal.time_ns;
        content.has_pool = device().has_pool();
        series_ = content.series;
        usage_->set(std::move(content));
        show_holdings();
      });
}

void ProgramMemory::load_moment(int64_t time_ns) {
  usage_->set_moment(time_ns);
  moment_jobs_.start(
      [capture = capture_, id = device().device, time_ns](const Progress& /*progress*/) {
        return std::make_shared<const capture::Holdings>(capture::holdings_at(capture->reader, id, time_ns));
      },
      [this, time_ns](std::shared_ptr<const capture::Holdings> holdings) {
        holdings_ = std::move(holdings);
        moment_ns_ = time_ns;
        show_holdings();
      });
}

void ProgramMemory::show_holdings() {
  if (!holdings_ || !series_) return;
  const MemoryBy by = series_->by;
  const bool has_growth = by == MemoryBy::Line && !growth_.lines.empty();
  const std::vector<capture::MemoryShare> shares = share_out(*holdings_, by, true);
  std::vector<Row> rows;
  row_stacks_.clear();
  for (const capture::MemoryShare& share : shares) {
    const capture::MemoryOwner& owner = share.largest;
    const std::string tooltip =
        share.name + "\nThe most is in " +
        (describe_scope(owner).empty() ? name_by(owner, MemoryBy::Line) : describe_scope(owner)) +
        ". Double-click for its line.";
    Row& row =
        rows.emplace_back(Row{{{.text = without_folders(qs(share.name)),
                                .tooltip = qs(tooltip),
                                .swatch = series_colour(*series_, series_->place_of(owner))},
                               {.text = qs(format_bytes(share.bytes)), .number = double(share.bytes)},
                               {.text = QString::number(share.count), .number = double(share.count), .muted = true}}});
    row_stacks_.push_back(owner.stack);
    if (!has_growth) continue;
    const auto line = std::ranges::find(growth_.lines, share.name,
                                        [](const auto& one) { return name_by(one.owner, MemoryBy::Line); });
    const bool grows = line != growth_.lines.end();
    row.cells.push_back({.text = grows ? qs("+" + format_bytes(std::llround(line->bytes_per_iteration))) : QString(),
                         .warning = grows});
  }
  change_columns(table_, model_, holder_columns(by, has_growth));
  model_->set_rows(std::move(rows));
  pool_->set(holdings_, *series_);

  std::string when = "At " + format_duration(double(moment_ns_));
  if (moment_ns_ == device().peak().time_ns) when = "At the peak";
  if (error() != nullptr && moment_ns_ == error()->refusal.time_ns) when = "As memory ran out";
  if (const std::optional<int64_t> iteration = iteration_at(growth_, moment_ns_))
    when += ", in iteration " + std::to_string(*iteration);
  std::string text = when + ": " + format_bytes(holdings_->bytes) + (device().has_pool() ? " in tensors" : "");
  if (holdings_->outside_bytes > 0) text += "  ·  " + format_bytes(holdings_->outside_bytes) + " outside the pool";
  if (moment_ns_ != device().peak().time_ns) text += "  ·  peak " + format_bytes(device().peak().bytes);
  figures_->setText(qs(text));
  body_->show_content();
}

void ProgramMemory::show_source(Id stack) {
  if (stack != 0) session_.show_stack(stack);
}

}  // namespace wg
