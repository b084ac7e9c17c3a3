#include "views/groups/groups_view.h"

#include <QComboBox>
#include <QHeaderView>
#include <QLineEdit>
#include <QPainter>
#include <QScopedValueRollback>
#include <QSortFilterProxyModel>
#include <QTreeView>

#include "engine/base/text.h"
#include "views/common/profiles.h"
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
constexpr int kTreeRole = Qt::UserRole + 1;
constexpr const char* kByModule = "By module";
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
  filter_->setMinimumWidth(90);
  bar->addWidget(extent_ = new ElidedLabel({}, "muted"));
  extent_->setObjectName("extent");
  bar->addWidget(clear_range_ = make_link("Clear range", [this] { session().set_range({}); }));
  bar->addWidget(roll_up_ = new QComboBox);
  roll_up_->setObjectName("roll up");
  roll_up_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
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
          [this](int section) { table_->header()->setSortIndicatorShown(section > (tree_ ? -1 : 0)); });
  table_->setExpandsOnDoubleClick(false);
  connect(table_, &QTreeView::activated, this, [this](const QModelIndex& index) {
    const QModelIndex row = index.siblingAtColumn(0);
    shown()->has_stacks ? session().reveal("Source") : table_->setExpanded(row, !table_->isExpanded(row));
  });
  // The row that follows a pass is current already, and a click makes the whole of it the selection.
  connect(table_, &QTreeView::pressed, this, [this](const QModelIndex& index) {
    if (!tree_) return;
    const QScopedValueRollback leading(following_, true);
    session().select(model_->row_at(sorted_->mapToSource(index)).target);
  });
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
  tree_.reset();
  const QSignalBlocker quiet(filter_);
  filter_->clear();
  sampled_kernel_ = 0;

  const QSignalBlocker also_quiet(roll_up_);
  roll_up_->clear();
  const auto add_tree = [this](bool is_offered, const char* title, capture::TreeOf subject, const char* tip) {
    if (!is_offered) return;
    roll_up_->addItem(title);
    roll_up_->setItemData(roll_up_->count() - 1, static_cast<int>(subject), kTreeRole);
    roll_up_->setItemData(roll_up_->count() - 1, tip, Qt::ToolTipRole);
  };
  roll_up_->addItem("By group");
  roll_up_->addItem("By kernel", static_cast<int>(capture::RollUpBy::Kernel));
  if (shown()->has_kinds) roll_up_->addItem("By kind", static_cast<int>(capture::RollUpBy::Kind));
  add_tree(shown()->has_modules || shown()->has_operators, shown()->has_modules ? kByModule : "By scope",
           capture::TreeOf::Scopes, "Ranges, modules and operators, from the outside in");
  add_tree(shown()->has_operators, "By operator", capture::TreeOf::OperatorCallers, "Each operator over its callers");
  add_tree(shown()->has_stacks, "By line", capture::TreeOf::LineCallers, "Each of your lines over its callers");
  add_tree(shown()->has_stacks, "Call tree", capture::TreeOf::Calls, "Your lines, from the outermost call in");
  add_tree(shown()->has_stacks, "Callers", capture::TreeOf::KernelCallers, "Each kernel over its callers");
  if (!shown()->has_repeats()) roll_up_->addItem(kEachPass);
  // Where groups are fused nodes, they are what there is to change.
  if (shown()->has_modules && !shown()->has_tensors()) roll_up_->setCurrentText(kByModule);
}

void GroupsView::range_changed() {
  clear_range_->setVisible(session().range().has_value());
  load_rows();
}

void GroupsView::load_rows() {
  GroupsQuery query{.text = filter_->text(), .range = session().range()};
  if (const QVariant subject = roll_up_->currentData(kTreeRole); subject.isValid()) {
    using Loaded = std::pair<std::shared_ptr<const ShownTree>, std::vector<Row>>;
    return row_jobs_.start(
        [capture = shown(), query, subject = static_cast<capture::TreeOf>(subject.toInt())](const Progress& progress) {
          const auto tree = std::make_shared<const ShownTree>(*capture, subject, query.range, query.text, progress);
          return Loaded(tree, tree_rows(*capture, *tree));
        },
        [this](Loaded loaded) {
          tree_ = std::move(loaded.first);
          lists_passes_ = false;
          extent_->setText(as_sentence(qs(describe_extent(*tree_->profile))).chopped(1));
          show_rows(tree_columns(*tree_), std::move(loaded.second));
        });
  }
  if (roll_up_->currentData().isValid())
    query.roll_up = static_cast<capture::RollUpBy>(roll_up_->currentData().toInt());
  if (roll_up_->currentText() == kEachPass) query.around_pass = session().selection().pass;
  row_jobs_.start(
      [capture = shown(), query](const Progress&) {
        return capture->has_repeats() ? group_rows(*capture, query) : summed_rows(*capture, query);
      },
      [this, query](std::vector<Row> rows) {
        tree_.reset();
        lists_passes_ = query.around_pass.has_value();
        extent_->setText(query.range ? "The passes in the range" : shown()->steady != nullptr ? "All iterations" : "");
        show_rows(shown()->has_repeats() ? group_columns() : summed_columns(*shown(), query), std::move(rows));
      });
}

void GroupsView::show_rows(const std::vector<Column>& columns, std::vector<Row> rows) {
  if (shown()->timing.steps.empty()) {
    body_->show_reason("This capture has no passes.", "Summary says why.");
  } else if (rows.empty()) {
    body_->show_reason("No group matches.", "Clear the filter or the timeline's range.");
  } else {
    body_->show_content();
  }
  if (columns != model_->columns()) {
    change_columns(table_, model_, columns);
    table_->setTreePosition(tree_ ? 0 : 1);
    table_->sortByColumn(tree_ ? -1 : 0, Qt::AscendingOrder);
    hide_columns();
  }
  table_->setRootIsDecorated(std::ranges::any_of(rows, [](const Row& row) { return !row.children.empty(); }));
  const bool are_few = !shown()->has_repeats() && rows.size() <= kFewRows;
  model_->set_rows(std::move(rows));
  if (tree_) {
    open_slowest_branch();
  } else if (are_few) {
    table_->expand(sorted_->mapFromSource(model_->index(0, 0)));  // The slowest.
  }
  follow_selection();
}

// Down to an operator or to where the time first parts among several, or with a filter, to what it found.
void GroupsView::open_slowest_branch() {
  constexpr double kMostOfIt = 0.6;
  if (tree_->subject != capture::TreeOf::Scopes && tree_->subject != capture::TreeOf::Calls) return;
  const std::vector<capture::TimeNode>& nodes = tree_->tree.nodes;
  QModelIndex index;
  for (size_t node = 0; !nodes[node].children.empty();) {
    const capture::TimeNode& slowest = nodes[nodes[node].children.front()];
    const bool is_found = !filter_->text().isEmpty() && qs(slowest.name).contains(filter_->text(), Qt::CaseInsensitive);
    const bool is_deep_enough =
        slowest.weight < kMostOfIt * nodes[node].weight || slowest.kind == capture::TimeNode::Kind::Operator;
    if (is_found || (filter_->text().isEmpty() && is_deep_enough)) return;
    index = model_->index(0, 0, index);
    if (!index.isValid()) return;
    table_->expand(sorted_->mapFromSource(index));
    node = nodes[node].children.front();
  }
}

// Stepping through a program would soon open every branch, so a mere pass opens none.
QModelIndex GroupsView::selected_row() {
  const Selection& selection = session().selection();
  if (!tree_) {
    const QModelIndex index = sorted_->mapFromSource(lists_passes_ ? model_->find_pass(selection.pass)
                                                                   : model_->find_launch(selection.launch));
    const bool is_folded = !shown()->has_repeats() && index.parent().isValid() && !table_->isExpanded(index.parent());
    return is_folded ? index.parent() : index;
  }
  const bool opens =
      tree_->subject == capture::TreeOf::Scopes ? selection.scope_depth.has_value() : selection.frame.has_value();
  QModelIndex index;
  for (const size_t node : tree_->path_to(*shown(), selection)) {
    const std::vector<size_t>& siblings = tree_->tree.nodes[tree_->tree.nodes[node].parent].children;
    const QModelIndex inner =
        model_->index(static_cast<int>(std::ranges::find(siblings, node) - siblings.begin()), 0, index);
    if (!inner.isValid() || (index.isValid() && !opens && !table_->isExpanded(sorted_->mapFromSource(index)))) break;
    index = inner;
  }
  return sorted_->mapFromSource(index);
}

void GroupsView::follow_selection() {
  if (following_) return;
  const QScopedValueRollback guard(following_, true);
  const QModelIndex index = selected_row();
  table_->selectionModel()->setCurrentIndex(index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
  table_->scrollTo(index);
}

void GroupsView::selection_changed() {
  follow_selection();
  const bool has_pass = session().selection().launch != 0;
  for (QWidget* part : std::initializer_list<QWidget*>{name_, figures_}) part->setVisible(has_pass);
  show_spread();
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

void GroupsView::resizeEvent(QResizeEvent* /*event*/) {
  hide_columns();
  show_spread();
  extent_->setVisible(width() > 56 * fontMetrics().horizontalAdvance('0'));
}

// In a low dock, the rows matter more.
void GroupsView::show_spread() {
  const bool has_times = shown() && session().selection().launch != 0 && shown()->timing.whole.timed > 0;
  spread_->setVisible(has_times && height() > 32 * fontMetrics().height());
}

// Columns give way to the names, the last first, when the dock is narrow; the footer has the same figures.
void GroupsView::hide_columns() {
  const std::vector<Column>& columns = model_->columns();
  const auto is_needed = [](const Column& column) {
    return column.width == 0 || column.title == "Time" || column.title == "Total" || column.title == "Share";
  };
  int digits = 22;
  for (const Column& column : columns) digits += is_needed(column) ? column.width + 1 : 0;
  for (int i = 0; i < std::ssize(columns); ++i) {
    if (!is_needed(columns[i])) digits += columns[i].width + (i > 4 ? 8 : 1);
    table_->setColumnHidden(i, !is_needed(columns[i]) && digits * fontMetrics().horizontalAdvance('0') > width());
  }
}

}  // namespace wg
