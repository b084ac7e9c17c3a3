#include "views/groups/groups_view.h"

#include <QComboBox>
#include <QHeaderView>
#include <QLineEdit>
#include <QPainter>
#include <QScopedValueRollback>
#include <QSortFilterProxyModel>
#include <QTreeView>

#include "engine/base/text.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {

// A histogram of one launch's or kernel's durations, with the median marked.
class SpreadPlot : public QWidget {
 public:
  static constexpr int kBins = 60;
  using Counts = std::vector<int64_t>;

  SpreadPlot() { setFixedHeight(fontMetrics().height() + 26); }

  static Counts count(const std::vector<int64_t>& samples_ns, const capture::Distribution& time) {
    Counts counts(kBins);
    for (int64_t sample : samples_ns) {
      ++counts[std::clamp(static_cast<int>(place(static_cast<double>(sample), time) * kBins), 0, kBins - 1)];
    }
    return counts;
  }

  void set(Counts counts, const capture::Distribution& time) {
    counts_ = std::move(counts);
    time_ = time;
    update();
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    painter.setPen(theme().muted);
    if (time_.count == 0) return painter.drawText(rect(), Qt::AlignCenter, "No undisturbed times.");
    const int floor = height() - fontMetrics().height() - 2;
    painter.drawText(rect(), Qt::AlignLeft | Qt::AlignBottom, qs(format_duration(time_.min_ns)));
    painter.drawText(rect(), Qt::AlignRight | Qt::AlignBottom, qs(format_duration(time_.max_ns)));
    painter.drawText(
        rect(), Qt::AlignHCenter | Qt::AlignBottom,
        qs(counted(time_.count, "timed pass", "timed passes")) + (is_logarithmic(time_) ? ", log scale" : ""));
    painter.fillRect(0, floor, width(), 1, theme().border);
    const auto most = static_cast<double>(std::ranges::max(counts_));
    const double bin_width = width() / double{kBins};
    for (int bin = 0; bin < kBins; ++bin) {
      if (counts_[bin] == 0) continue;
      const double bar = std::max(3.0, (floor - 2) * static_cast<double>(counts_[bin]) / most);
      painter.fillRect(QRectF(bin * bin_width, floor - bar, bin_width - 1, bar), theme().accent);
    }
    painter.fillRect(QRectF(place(time_.median_ns, time_) * (width() - 1), 0, 1, floor + 1), theme().text);
  }

 private:
  // One stall, such as a first launch's, would otherwise press all the rest into one bin.
  static bool is_logarithmic(const capture::Distribution& time) {
    return time.min_ns > 0 && time.max_ns > 20 * time.min_ns;
  }

  static double place(double duration_ns, const capture::Distribution& time) {
    if (is_logarithmic(time)) return std::log(duration_ns / time.min_ns) / std::log(time.max_ns / time.min_ns);
    return time.max_ns > time.min_ns ? (duration_ns - time.min_ns) / (time.max_ns - time.min_ns) : 0.5;
  }

  Counts counts_;
  capture::Distribution time_;
};

constexpr size_t kFewRows = 8;
constexpr const char* kEachPass = "Each pass";

GroupsView::GroupsView(Session& shared)
    : View(shared, "Groups"),
      model_(new TableModel(group_columns(), this)),
      sorted_(new QSortFilterProxyModel(this)),
      row_jobs_([this](const QString& message) { body_->show_reason(message); }),
      sample_jobs_([this](const QString& message) { figures_->setText(message); }) {
  auto* column = make_column(this);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(filter_ = make_search_box("Filter"), 1);
  bar->addWidget(clear_range_ = make_link("Clear range", [this] { session().set_range({}); }));
  bar->addWidget(roll_up_ = new QComboBox);
  roll_up_->setObjectName("roll up");
  roll_up_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  connect(filter_, &QLineEdit::textChanged, this, &GroupsView::load_rows);
  connect(roll_up_, &QComboBox::currentIndexChanged, this, &GroupsView::load_rows);

  sorted_->setSourceModel(model_);
  sorted_->setSortRole(TableModel::kSortRole);
  table_ = make_table(sorted_, model_->columns());

  table_->setTreePosition(1);
  table_->setSortingEnabled(true);
  table_->sortByColumn(0, Qt::AscendingOrder);
  table_->header()->setSortIndicatorShown(false);
  connect(table_->header(), &QHeaderView::sortIndicatorChanged, this,
          [this](int section) { table_->header()->setSortIndicatorShown(section != 0); });
  column->addWidget(body_ = new ContentOrReason(table_), 1);
  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, [this](const QModelIndex& index) {
    if (following_ || !index.isValid()) return;
    const QScopedValueRollback leading(following_, true);
    session().select(model_->row_at(sorted_->mapToSource(index)).target);
  });

  auto* footer = make_column(nullptr, 2);
  footer->setContentsMargins(10, 6, 10, 6);
  footer->addWidget(name_ = new ElidedLabel({}, "strong"));
  footer->addWidget(figures_ = new ElidedLabel({}, "muted"));
  footer->addWidget(spread_ = new SpreadPlot);
  make_saveable(spread_, "spread.png");
  column->addLayout(footer);
}

void GroupsView::capture_changed() {
  model_->set_rows({});
  const QSignalBlocker quiet(filter_);
  filter_->clear();
  sampled_kernel_ = 0;

  const QSignalBlocker also_quiet(roll_up_);
  const QString chosen = roll_up_->currentText();
  roll_up_->clear();
  roll_up_->addItem("By group");
  roll_up_->addItem("By kernel", static_cast<int>(capture::RollUpBy::Kernel));
  if (shown()->has_kinds) roll_up_->addItem("By kind", static_cast<int>(capture::RollUpBy::Kind));
  if (shown()->has_modules) roll_up_->addItem("By module", static_cast<int>(capture::RollUpBy::Module));
  if (shown()->has_operators) roll_up_->addItem("By operator", static_cast<int>(capture::RollUpBy::Operator));
  if (shown()->has_operators || shown()->has_program())
    roll_up_->addItem("By line", static_cast<int>(capture::RollUpBy::Line));
  if (!shown()->has_repeats()) roll_up_->addItem(kEachPass);
  roll_up_->setCurrentIndex(std::max(0, roll_up_->findText(chosen)));
}

void GroupsView::range_changed() {
  clear_range_->setVisible(session().range().has_value());
  load_rows();
}

void GroupsView::load_rows() {
  GroupsQuery query{.text = filter_->text(), .range = session().range()};
  if (roll_up_->currentData().isValid())
    query.roll_up = static_cast<capture::RollUpBy>(roll_up_->currentData().toInt());
  if (roll_up_->currentText() == kEachPass) query.around_pass = session().selection().pass;
  row_jobs_.start(
      [capture = shown(), query](const Progress& progress) {
        return capture->has_repeats() ? group_rows(*capture, query) : summed_rows(*capture, query, progress);
      },
      [this, query](std::vector<Row> rows) { show_rows(query, std::move(rows)); });
}

void GroupsView::show_rows(const GroupsQuery& query, std::vector<Row> rows) {
  if (shown()->timing.steps.empty()) {
    body_->show_reason("This capture has no passes.", "Summary says why.");
  } else if (rows.empty()) {
    body_->show_reason("No group matches.", "Clear the filter or the timeline's range.");
  } else {
    body_->show_content();
  }
  lists_passes_ = query.around_pass.has_value();
  const std::vector<Column> columns = shown()->has_repeats() ? group_columns() : summed_columns(*shown(), query);
  if (columns != model_->columns()) {
    change_columns(table_, model_, columns);
    table_->sortByColumn(0, Qt::AscendingOrder);
    hide_columns();
  }
  table_->setRootIsDecorated(std::ranges::any_of(rows, [](const Row& row) { return !row.children.empty(); }));
  // Steps' names differ at their ends, and a kernel's at either.
  table_->setTextElideMode(shown()->has_repeats() ? Qt::ElideLeft : Qt::ElideMiddle);
  const bool are_few = !shown()->has_repeats() && rows.size() <= kFewRows;
  model_->set_rows(std::move(rows));
  if (are_few) table_->expand(sorted_->mapFromSource(model_->index(0, 0)));  // The slowest.
  follow_selection();
}

void GroupsView::follow_selection() {
  if (following_) return;
  const QScopedValueRollback guard(following_, true);
  const Selection& selection = session().selection();
  QModelIndex index =
      sorted_->mapFromSource(lists_passes_ ? model_->find_pass(selection.pass) : model_->find_launch(selection.launch));
  // Stepping through a program would soon open every group.
  if (!shown()->has_repeats() && index.parent().isValid() && !table_->isExpanded(index.parent()))
    index = index.parent();
  table_->selectionModel()->setCurrentIndex(index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
  table_->scrollTo(index);
}

void GroupsView::selection_changed() {
  follow_selection();
  const bool has_pass = session().selection().launch != 0;
  for (QWidget* part : std::initializer_list<QWidget*>{name_, figures_, spread_}) part->setVisible(has_pass);
  shown()->has_repeats() ? show_step() : show_pass();
  // The list of passes moves along once the selection has reached an end of it.
  if (!lists_passes_ || !has_pass) return;
  const int row = model_->find_pass(session().selection().pass).row();
  if (row <= 0 || row == model_->rowCount() - 1) load_rows();
}

void GroupsView::show_pass() {
  const auto pass = shown()->on_timeline(session().selection());
  if (!pass) return sample_jobs_.cancel();
  const capture::Launch& launch = shown()->reader.launch(pass->launch);
  const capture::Totals& totals = shown()->kernels[shown()->kernel_ranks[launch.kernel]].totals;
  name_->setText(qs(launch.name));
  QStringList figures{QString("pass %1").arg(pass->id), qs(capture::describe_time(pass->duration_ns, pass->disturbed))};
  if (totals.timed > 1) figures << "the kernel's mean is " + qs(format_duration(totals.mean_ns()));
  figures_->setText(figures.join("  ·  "));
  spread_->setVisible(shown()->timing.whole.timed > 0);
  if (std::exchange(sampled_kernel_, launch.kernel) == launch.kernel) return;
  sample_jobs_.start(
      [capture = shown(), kernel = launch.kernel](const Progress&) {
        std::vector<int64_t> samples_ns = capture::kernel_samples_ns(capture->reader, capture->timeline, kernel);
        const capture::Distribution time = capture::distribution_of(samples_ns);
        return std::pair(SpreadPlot::count(samples_ns, time), time);
      },
      [this](std::pair<SpreadPlot::Counts, capture::Distribution> spread) {
        spread_->set(std::move(spread.first), spread.second);
      });
}

void GroupsView::show_step() {
  const capture::StepTiming* step = shown()->timing.step_of(session().selection().launch);
  if (step == nullptr) return sample_jobs_.cancel();

  name_->setText(qs(shown()->reader.launch(step->launch).name));
  QStringList figures{"median " + qs(format_duration(step->time.median_ns))};
  if (step->time.count > 1) figures << "spread " + qs(format_duration(step->time.spread_ns));
  const auto group = std::ranges::find(shown()->timing.groups, step->group, &capture::GroupTiming::group);
  if (group->bytes_per_second > 0) figures << qs(format_rate(group->bytes_per_second, "B/s"));
  if (group->flops_per_second > 0) figures << qs(format_rate(group->flops_per_second, "FLOP/s"));
  figures_->setText(figures.join("  ·  "));
  sample_jobs_.start(
      [capture = shown(), step](const Progress& progress) {
        return SpreadPlot::count(capture::launch_samples_ns(capture->reader, step->launch, progress), step->time);
      },
      [this, time = step->time](SpreadPlot::Counts counts) { spread_->set(std::move(counts), time); });
}

void GroupsView::resizeEvent(QResizeEvent* /*event*/) { hide_columns(); }

// The last columns give way to the names when the dock is narrow; the footer has the same figures.
void GroupsView::hide_columns() {
  constexpr int kAlwaysShown = 5;
  int digits = 36;
  for (int i = 0; i < model_->columnCount(); ++i) {
    digits += model_->columns()[i].width + 1;
    table_->setColumnHidden(i, i >= kAlwaysShown && digits * fontMetrics().horizontalAdvance('0') > width());
  }
}

}  // namespace wg
