#include "views/compare/compare_view.h"

#include <QButtonGroup>
#include <QComboBox>
#include <QDropEvent>
#include <QFileDialog>
#include <QHeaderView>
#include <QLineEdit>
#include <QMimeData>
#include <QScopedValueRollback>
#include <QSortFilterProxyModel>
#include <QSplitter>
#include <QToolButton>
#include <QToolTip>
#include <QTreeView>

#include "views/common/widgets.h"
#include "views/compare/code_pair.h"
#include "views/compare/timeline_pair.h"
#include "views/compare/value_pair.h"

namespace wg {
namespace {

using capture::Alignment;
using capture::kA;
using capture::kB;

// A model is left for the window to take.
QString dropped_capture(const QMimeData& data) {
  const QString path = data.urls().isEmpty() ? QString() : data.urls().constFirst().toLocalFile();
  return path.endsWith(".onnx", Qt::CaseInsensitive) ? QString() : path;
}

}  // namespace

class SortedRows : public QSortFilterProxyModel {
 public:
  using QSortFilterProxyModel::QSortFilterProxyModel;

  // With none, every row is shown.
  void show_only(std::vector<bool> rows) {
    wanted_ = std::move(rows);
    invalidateRowsFilter();
  }

 protected:
  bool filterAcceptsRow(int row, const QModelIndex& /*parent*/) const override {
    return row >= std::ssize(wanted_) || wanted_[row];
  }

 private:
  std::vector<bool> wanted_;
};

CompareView::CompareView(Session& shared)
    : View(shared, "Compare"),
      pages_(new QStackedWidget),
      code_(new CodePair),
      jobs_([this](const QString& message) { body_->show_reason(message, "Choose another capture."); }),
      range_jobs_([this](const QString& message) { body_->show_reason(message); }) {
  matches_ = add_table(match_columns(), "compared passes", &CompareView::choose_match);
  matches_.view->setItemDelegateForColumn(kTimeBarsColumn, make_time_bars(this));
  connect(matches_.view, &QTreeView::doubleClicked, this, [this] { page_buttons_->button(kCode)->click(); });
  values_ = add_table(value_columns(), "compared values", &CompareView::choose_value);
  values_.view->setItemDelegateForColumn(kErrorBarColumn, make_error_bars(this));
  connect(values_.view, &QTreeView::doubleClicked, this, [this] { session().reveal("Tensor"); });
  auto* passes = new QWidget;
  QVBoxLayout* passes_column = make_column(passes);
  passes_column->addWidget(timelines_ = new TimelinePair([this](size_t match) {
                             choose_match(match);
                             mark(matches_, match);
                           }));
  passes_column->addWidget(matches_.view, 1);
  pages_->addWidget(passes);
  pages_->addWidget(make_values_page());
  pages_->addWidget(code_);

  auto* content = new QWidget;
  auto* inner = make_column(content);
  add_bar(inner)->addWidget(summary_ = make_label({}), 1);
  summary_->setObjectName("compare summary");
  summary_->setWordWrap(true);
  summary_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  // A long name must not widen the window.
  summary_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  inner->addWidget(pages_, 1);

  auto* column = make_column(this);
  make_bar(column);
  column->addWidget(body_ = new ContentOrReason(content), 1);
  setAcceptDrops(true);
}

QWidget* CompareView::make_values_page() {
  order_ = new QComboBox;
  order_->setObjectName("value order");
  order_->addItems({"In order", "By added error"});
  order_->setToolTip("Every tensor that differs, or the places in the program that add the most error");
  connect(order_, &QComboBox::activated, this, [this] {
    list_values();
    selection_changed();
  });
  tolerance_box_ = new QLineEdit;
  tolerance_box_->setObjectName("tolerance");
  tolerance_box_->setPlaceholderText("Tolerance");
  tolerance_box_->setToolTip(
      "The relative L2 error up to which tensors agree, as in 1e-3. Left empty, what rounding explains");
  tolerance_box_->setFixedWidth(fontMetrics().horizontalAdvance("Tolerance") + 24);
  connect(tolerance_box_, &QLineEdit::editingFinished, this, &CompareView::take_tolerance);
  auto* both = new QSplitter(Qt::Vertical);
  both->addWidget(values_.view);
  both->addWidget(pair_ = new ValuePair);
  both->setSizes({400, 600});
  return values_body_ = new ContentOrReason(both);
}

void CompareView::take_tolerance() {
  const QString text = tolerance_box_->text().trimmed();
  bool is_number = false;
  const double number = text.toDouble(&is_number);
  if (!text.isEmpty() && !(is_number && number >= 0 && std::isfinite(number))) {
    tolerance_box_->setText(tolerance_ ? format_value(*tolerance_) : QString());
    return QToolTip::showText(tolerance_box_->mapToGlobal(tolerance_box_->rect().bottomLeft()),
                              "A tolerance is a number from 0 on, as in 1e-3", tolerance_box_);
  }
  const std::optional<double> taken = text.isEmpty() ? std::nullopt : std::optional(number);
  if (std::exchange(tolerance_, taken) != taken) capture_changed();
}

const ChangeRows& CompareView::listed_values() const {
  return order_->currentIndex() == 0 ? compared_->in_order : compared_->by_added_error;
}

void CompareView::list_values() {
  if (!compared_) return;
  values_.model->set_rows(listed_values().rows);
  filter_rows();
  if (values_.sorted->rowCount() > 0) return values_body_->show_content();
  if (!listed_values().rows.empty()) return values_body_->show_reason("None of these tensors is in the range.");
  if (compared_->diff.values.compared == 0) return values_body_->show_reason("No values to compare.");
  values_body_->show_reason(compared_->in_order.rows.empty() ? "No tensor differs."
                                                             : "No pass adds error past the tolerance.");
}

void CompareView::filter_rows() {
  // Losing the current row is no choice of another.
  const QScopedValueRollback quiet(marking_, true);
  matches_.sorted->show_only(in_range_ ? in_range_->matches : std::vector<bool>());
  values_.sorted->show_only(!in_range_                    ? std::vector<bool>()
                            : order_->currentIndex() == 0 ? in_range_->in_order
                                                          : in_range_->by_added_error);
}

void CompareView::range_changed() {
  if (!compared_) return;
  range_jobs_.start(
      [compared = compared_, range = session().range()](const Progress& progress) {
        return range ? std::optional(RowsInRange(*compared, *range, progress)) : std::nullopt;
      },
      [this](std::optional<RowsInRange> rows) {
        in_range_ = std::move(rows);
        list_values();
        if (shown() == session().capture()) selection_changed();
      });
}

void CompareView::make_bar(QVBoxLayout* column) {
  QHBoxLayout* bar = add_bar(column);
  auto* choose = new QPushButton("Compare with…");
  connect(choose, &QPushButton::clicked, this, [this] {
    const QString path = QFileDialog::getOpenFileName(
        this, "Compare with", QFileInfo(qs(shown()->reader.path())).path(), "Captures (*.wgcap);;All files (*)");
    if (!path.isEmpty()) compare_with(path);
  });
  bar->addWidget(choose);
  bar->addWidget(subject_ = new ElidedLabel({}, "muted"), 1);
  subject_->setObjectName("compare subject");

  bar->addWidget(controls_ = new QWidget);
  auto* row = new QHBoxLayout(controls_);
  row->setContentsMargins(0, 0, 0, 0);
  row->setSpacing(2);
  QPushButton* swap = make_link("Swap A and B", [this] {
    own_side_ = 1 - own_side_;
    capture_changed();
  });
  swap->setObjectName("swap sides");
  row->addWidget(swap);
  row->addSpacing(10);
  row->addWidget(order_);
  row->addWidget(tolerance_box_);
  row->addSpacing(6);
  page_buttons_ = new QButtonGroup(this);
  for (const auto& [page, title] : {std::pair{kPasses, "Passes"}, {kValues, "Values"}, {kCode, "Code"}}) {
    auto* button = new QToolButton;
    button->setText(title);
    button->setObjectName(QString("compare ") + title);
    button->setCheckable(true);
    button->setChecked(page == kPasses);
    page_buttons_->addButton(button, page);
    row->addWidget(button);
  }
  connect(page_buttons_, &QButtonGroup::idClicked, this, [this] { show_page(); });
}

CompareView::Table CompareView::add_table(const std::vector<Column>& columns, const QString& name,
                                          void (CompareView::*chosen)(size_t row)) {
  Table table{new TableModel(columns, this), new SortedRows(this)};
  table.sorted->setSourceModel(table.model);
  table.sorted->setSortRole(TableModel::kSortRole);
  table.view = make_table(table.sorted, columns);
  table.view->setObjectName(name);
  table.view->setSortingEnabled(true);
  table.view->sortByColumn(0, Qt::AscendingOrder);
  // The first column has no room for the arrow.
  QHeaderView* header = table.view->header();
  header->setSortIndicatorShown(false);
  connect(header, &QHeaderView::sortIndicatorChanged, this,
          [header](int section) { header->setSortIndicatorShown(section != 0); });
  connect(table.view->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
          [this, sorted = table.sorted, chosen](const QModelIndex& index) {
            if (index.isValid() && !marking_ && compared_) (this->*chosen)(sorted->mapToSource(index).row());
          });
  return table;
}

void CompareView::compare_with(const QString& path) {
  other_path_ = path;
  if (shown()) capture_changed();
}

void CompareView::capture_changed() {
  compared_.reset();
  range_jobs_.cancel();
  in_range_.reset();
  code_->show_match(nullptr, Alignment::kNone, 0);
  timelines_->set(nullptr);
  pair_->show_change(nullptr, nullptr);
  controls_->hide();
  subject_->clear();
  if (other_path_.isEmpty()) {
    return body_->show_reason("Compare this capture with another: time, values and code, pass by pass.",
                              "Choose one with Compare with…, or drop it here.");
  }
  body_->show_reason("Comparing with " + QFileInfo(other_path_).fileName());
  jobs_.start(
      [open = shown(), path = other_path_.toStdString(), side = own_side_, tolerance = tolerance_](
          const Progress& progress) { return std::make_shared<const Compared>(open, path, side, tolerance, progress); },
      [this](std::shared_ptr<const Compared> compared) {
        compared_ = std::move(compared);
        show_compared();
      });
}

void CompareView::show_compared() {
  QStringList names;
  QStringList origins;
  for (const size_t side : {kA, kB}) {
    const capture::Reader& reader = *compared_->captures[side];
    const QString letter = side == kA ? "A: " : "B: ";
    names << letter + QFileInfo(qs(reader.path())).fileName();
    origins << letter + qs(reader.path()) + "\n    " + qs(capture::describe_origin(reader));
  }
  subject_->setText(names.join("  ·  "));
  subject_->setToolTip(plain_tooltip(origins.join('\n')));
  matches_.model->set_rows(compared_->match_rows);
  timelines_->set(compared_);
  list_values();
  if (shown()->timing.whole.timed == 0 && !compared_->in_order.rows.empty())
    page_buttons_->button(kValues)->setChecked(true);
  controls_->show();
  body_->show_content();
  match_ = Alignment::kNone;
  // While the view was hidden, the selection may have moved on to another capture.
  if (shown() != session().capture()) return;
  selection_changed();
  if (session().range()) range_changed();
}

void CompareView::show_page() {
  constexpr qsizetype kLongestSummary = 600;
  const capture::DiffSummary& summary = compared_->summary;
  const int page = page_buttons_->checkedId();
  QStringList sentences;
  if (page == kPasses) sentences << qs(summary.time) << qs(summary.passes);
  timelines_->mark(match_);
  for (QWidget* control : std::initializer_list<QWidget*>{order_, tolerance_box_}) control->setVisible(page == kValues);
  if (page == kValues) {
    const QModelIndex row = values_.sorted->mapToSource(values_.view->currentIndex());
    pair_->show_change(compared_, row.isValid() ? listed_values().changes[row.row()] : nullptr);
    sentences << qs(summary.values);
    for (const std::string& note : summary.notes) sentences << qs(note);
  }
  if (page == kCode) {
    if (match_ != Alignment::kNone) sentences << qs(compared_->diff.alignment.matches[match_].name);
    const bool is_own = match_ != Alignment::kNone && compared_->match_rows[match_].target.launch != 0;
    code_->show_match(compared_, match_, is_own ? session().selection().launch : 0);
  }
  summary_->setText(sentences.join(' ').left(kLongestSummary) +
                    (in_range_ && page != kCode ? " The range chooses only the rows." : ""));
  pages_->setCurrentIndex(page);
}

void CompareView::selection_changed() {
  if (!compared_) return;
  const Selection& selection = session().selection();
  match_ = selection.launch == 0 ? Alignment::kNone
                                 : compared_->diff.alignment.match_of(compared_->own_side, selection.launch);
  mark(matches_, match_ == Alignment::kNone ? std::nullopt : std::optional(match_));
  const std::vector<Row>& rows = listed_values().rows;
  // A launch may repeat, so a row of the very pass comes first.
  auto found = std::ranges::find_if(
      rows, [&](const Row& row) { return row.target.pass == selection.pass && row.target.slot == selection.slot; });
  if (found == rows.end()) {
    found = std::ranges::find_if(rows, [&](const Row& row) {
      return row.target.launch == selection.launch && row.target.slot == selection.slot;
    });
  }
  mark(values_, found == rows.end() ? std::nullopt : std::optional<size_t>(found - rows.begin()));
  show_page();
}

void CompareView::mark(const Table& table, std::optional<size_t> row) {
  const QScopedValueRollback quiet(marking_, true);
  const QModelIndex index =
      row ? table.sorted->mapFromSource(table.model->index(static_cast<int>(*row), 0)) : QModelIndex();
  if (index.row() == table.view->currentIndex().row()) return;
  table.view->selectionModel()->setCurrentIndex(index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
  table.view->scrollTo(index);
}

// What only the other capture has cannot be selected, but its code can be shown.
void CompareView::choose_match(size_t row) {
  match_ = row;
  if (const Selection& target = compared_->match_rows[row].target; target.launch != 0) session().select(target);
  show_page();
}

void CompareView::choose_value(size_t row) {
  session().select(listed_values().rows[row].target);
  show_page();
}

void CompareView::dragEnterEvent(QDragEnterEvent* event) {
  event->setAccepted(!dropped_capture(*event->mimeData()).isEmpty());
}

void CompareView::dropEvent(QDropEvent* event) {
  event->acceptProposedAction();
  compare_with(dropped_capture(*event->mimeData()));
}

}  // namespace wg
