#include "views/tensor/tensor_view.h"

#include <QApplication>
#include <QClipboard>
#include <QComboBox>
#include <QFileDialog>
#include <QLineEdit>
#include <QToolButton>
#include <algorithm>

#include "capture/analysis/values/changes.h"
#include "engine/base/text.h"
#include "engine/tensor/npy.h"
#include "views/common/name_box.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/setup/rerun.h"
#include "views/tensor/changes_bar.h"
#include "views/tensor/element_pane.h"
#include "views/tensor/history_pane.h"
#include "views/tensor/plot_pane.h"
#include "views/tensor/slice_picker.h"
#include "views/tensor/value_table.h"

namespace wg {
namespace {

using namespace capture;

QString describe(const TensorStats& stats) {
  if (std::isnan(stats.min)) return "no finite element";
  return QString("min %1  ·  max %2  ·  mean %3  ·  %4")
      .arg(format_value(stats.min, 4), format_value(stats.max, 4), format_value(stats.mean, 4),
           qs(counted(stats.zero_count, "zero", "zeros")));
}

QString widest_element(const Value& value) {
  if (value.dtype == DType::F64) return "-0.00000000000000000000";
  if (is_float(value.dtype)) return bits_of(value.dtype) <= 16 ? "-0.00000000" : "-0.000000000000";
  return QString::number(-std::max({-value.stats.min, value.stats.max, 1000.0}), 'f', 0);
}

QIcon swatch(QRgb colour) {
  QPixmap square(9, 9);
  square.fill(colour);
  return square;
}

QString as_rows(const ShownSlice& shown, const Region& region, const Progress& progress) {
  const Tensor matrix = read_region(shown.capture->reader, shown.value, shown.slice, region, progress);
  std::string text;
  for (int64_t i = 0; i < matrix.count(); ++i) {
    if (shown.has_cell(region.row + i / region.columns, region.column + i % region.columns))
      text += format_element(matrix, i);
    text += (i + 1) % region.columns == 0 ? '\n' : '\t';
  }
  return qs(text);
}

}  // namespace

void TensorView::capture_changed() {
  followed_ = {};
  layouts_.clear();
  over_iterations_->setChecked(false);
  over_iterations_->setVisible(!shown()->passes_with_values.empty() && !shown()->has_tensors());
  value_jobs_.cancel();
  show_nothing({}, {});
}

void TensorView::selection_changed() {
  const Selection selection = session().selection();
  const Selection before = std::exchange(followed_, selection);
  fault_bar_->setVisible(selection.fault.has_value());
  if (selection.fault) headline_->setText(qs(shown()->faults[*selection.fault].headline));
  writer_->setEnabled(session().writer().has_value());
  if (selection.slot && selection.pass == before.pass && selection.slot == before.slot &&
      selection.moment == before.moment && (shows_elements_ || !selection.element)) {
    return follow_element();
  }
  slot_->clear();
  // An element counts in the type that was stored.
  layout_->setText(selection.slot && !selection.element ? layout_for(selection) : QString());
  offer_forms();
  for (QWidget* control : std::initializer_list<QWidget*>{slot_, moment_, layout_})
    control->setEnabled(selection.slot.has_value());
  if (!selection.slot) {
    value_jobs_.cancel();
    if (selection.launch == 0) return show_nothing("This capture has no passes.", {});
    show_nothing("No bindings were recorded for this pass.", qs(why_no_bindings(shown()->reader, selection.launch)));
    if (shown()->has_program()) offer_to_record();
    return;
  }
  for (const Binding& binding : shown()->bindings_of(selection.pass)) {
    const QString name = qs(slot_name(shown()->reader, binding));
    slot_->addItem(qs(binding.role) + "   " + name, qlonglong{binding.slot});
    slot_->setItemData(slot_->count() - 1, name, NameBox::kShortRole);
    slot_->setItemData(slot_->count() - 1, plain_tooltip(name), Qt::ToolTipRole);
  }
  slot_->setCurrentIndex(slot_->findData(qlonglong{*selection.slot}));
  moment_->setCurrentIndex(moment_->findData(static_cast<int>(selection.moment)));
  load_value();
}

Form TensorView::form() const { return static_cast<Form>(form_->currentData().toInt()); }

// The choice lasts from one tensor to the next, unless it would hide the selected element.
void TensorView::offer_forms() {
  if (form_->count() > 1) chosen_form_ = form();
  if (session().selection().element && !keeps_elements(chosen_form_)) chosen_form_ = Form::Values;
  form_->clear();
  for (const auto& [offered, name] : forms_of(*shown(), session().selection()))
    form_->addItem(name, static_cast<int>(offered));
  form_->setCurrentIndex(std::max(0, form_->findData(static_cast<int>(chosen_form_))));
  form_->setVisible(form_->count() > 1);
}

QString& TensorView::layout_for(const Selection& selection) {
  return layouts_[{shown()->reader.launch(selection.launch).kernel, *selection.slot}];
}

void TensorView::take_layout() {
  if (!shown()->has_tensors()) layout_for(followed_) = layout_->text();
  load_value();
}

void TensorView::load_value() {
  search_jobs_.cancel();
  is_loading_ = true;
  shows_elements_ = keeps_elements(form()) && layout_->text().trimmed().isEmpty();
  if (!shows_elements_) session().point_at({});
  layout_->setEnabled(form() != Form::Decoded);
  moment_->setEnabled(form() != Form::Change);
  form_note_->setText(describe_form(*shown(), session().selection(), form()));
  value_jobs_.start([capture = shown(), selection = session().selection(), form = form(),
                     layout = layout_->text().trimmed().toStdString()](
                        const Progress& progress) { return read_slot(*capture, selection, form, layout, progress); },
                    [this](const Reading& reading) {
                      changes_->set_reading(reading);
                      offer_members(reading.members);
                      reading.value ? show_value(*reading.value) : show_absence(reading.capture_has_values);
                    });
}

void TensorView::offer_to_record() {
  const QString pass = QString::number(followed_.pass);
  body_->offer("Set up a recording of this pass's values", [this, pass] {
    QStringList flags{"--buffers", "all", "--passes", pass + ":" + pass};
    // The run's own globs, which stay, may be what left this pass out.
    const std::optional<Rerun> run = rerun_of(shown()->reader);
    const auto is_glob = [](const QString& word) { return word == "--only" || word.startsWith("--only="); };
    if (run && std::ranges::any_of(run->arguments, is_glob)) flags += QStringList{"--only", "*"};
    session().rerun(flags);
  });
}

void TensorView::show_absence(bool capture_has_values) {
  if (shown()->has_program()) {
    const QString pass = QString::number(followed_.pass);
    if (std::ranges::binary_search(shown()->passes_with_values, followed_.pass))
      return show_nothing("This slot could not be read.", "Summary lists what was not captured, and why.");
    show_nothing(capture_has_values ? "No values of this pass were kept." : "No values were kept.",
                 "Record again with --buffers all. Adding --passes " + pass + ":" + pass + " keeps this pass alone.");
    return offer_to_record();
  }
  if (!capture_has_values) return show_nothing("No values were kept.", "Run again with --buffers all.");
  if (followed_.moment == Moment::Before)
    return show_nothing("Nothing was kept of this slot from before the pass.",
                        "Choose After to see what the pass wrote.");
  show_nothing("This tensor was not kept.", "Run again without --only, or with a pattern that matches it.");
}

void TensorView::show_nothing(const QString& reason, const QString& advice) {
  value_.reset();
  type_->clear();
  save_->setEnabled(false);
  show_slice();
  body_->show_reason(reason, advice);
  has_only_statistics_ = false;
  show_history();
}

void TensorView::offer_members(const std::vector<BufferMember>& members) {
  member_->clear();
  member_->addItem("All members", QString());
  for (const BufferMember& member : members) member_->addItem(qs(member.name), qs(member.name));
  member_->setCurrentIndex(std::max(0, member_->findData(layout_->text().trimmed())));
  member_->setVisible(!members.empty());
}

// With only statistics, it fills the room that the values would take.
void TensorView::show_history() {
  const bool is_chosen = over_iterations_->isChecked();
  const bool is_shown = is_chosen || (has_only_statistics_ && !over_iterations_->isHidden());
  body_->setVisible(!is_chosen);
  body_->setMaximumHeight(is_shown ? 4 * fontMetrics().height() + 8 : QWIDGETSIZE_MAX);
  history_->setVisible(is_shown);
  if (is_shown && shown() == session().capture()) history_->load();
}

// In a low view, the heat map matters more than a way to transpose it.
void TensorView::fit_axes_bar() {
  const bool is_matrix = value_ && std::ranges::count_if(value_->shape, [](int64_t size) { return size > 1; }) <= 2;
  const bool only_transposes =
      is_matrix && picker_->slice().wrap == 0 && changes_->isHidden() && form_note_->text().isEmpty();
  axes_bar_->setVisible(!only_transposes || height() >= 28 * fontMetrics().height());
}

void TensorView::resizeEvent(QResizeEvent* /*event*/) { fit_axes_bar(); }

void TensorView::show_statistics(const TensorStats& stats) {
  clear_layout(extremes_);
  statistics_->setText(std::isnan(stats.min) ? "no finite element"
                                             : "mean " + format_value(stats.mean, 4) + "  ·  " +
                                                   qs(counted(stats.zero_count, "zero", "zeros")));
  for (const Extreme extreme : {Extreme::Smallest, Extreme::Largest}) {
    if (std::isnan(stats.min)) break;
    const QString name = extreme == Extreme::Smallest ? "min" : "max";
    QPushButton* link = make_link(name + " " + format_value(extreme == Extreme::Smallest ? stats.min : stats.max, 4),
                                  [this, extreme] { elements_->go_to(extreme); });
    link->setObjectName("go to " + name);
    link->setToolTip("Go to this element");
    extremes_->addWidget(link);
  }
  clear_layout(faults_);
  for (const auto& [count, name, colour] :
       {std::tuple{stats.nan_count, " NaN", kNanColour}, {stats.inf_count, " Inf", kInfColour}}) {
    if (count == 0) continue;
    QPushButton* link = make_link(QString::number(count) + name, [this] { go_to_non_finite(); });
    link->setIcon(swatch(colour));
    link->setToolTip("Go to the first element that is not finite");
    faults_->addWidget(link);
  }
}

void TensorView::show_value(const Value& value) {
  if (!value.has_bytes) {
    show_nothing(QString("Only statistics were kept: %1  ·  %2 NaN  ·  %3 Inf")
                     .arg(describe(value.stats))
                     .arg(value.stats.nan_count)
                     .arg(value.stats.inf_count),
                 "Run again with --buffers all and a larger --budget, or narrow it with --only.");
    has_only_statistics_ = true;
  } else if (element_count(value.shape) == 0) {
    show_nothing("This tensor has no elements.", {});
  } else {
    value_ = value;
    save_->setEnabled(true);
    has_only_statistics_ = false;
    show_statistics(value.stats);
    table_->set_least_column_width(fontMetrics().horizontalAdvance(widest_element(value)) + 10);
    picker_->set_shape(value.shape, !shown()->has_tensors());
    fit_axes_bar();
    body_->show_content();
    show_slice();
    is_loading_ = false;
    const auto changed = changes_->better_than(current_element());
    changed && !followed_.element ? show_element(*changed) : follow_element();
  }
  show_history();
  type_->setText(qs(std::string(name_of(value.dtype)) + (value.is_guess ? " (guessed) " : " ") +
                    format_shape(value.shape) + "  ·  " + format_bytes(value.size())));
}

ShownSlice TensorView::shown_slice() const {
  return value_ ? ShownSlice{shown(), *value_, picker_->slice(), changes_->marked()} : ShownSlice();
}

void TensorView::show_slice() {
  model_->set_slice(shown_slice());
  plots_->set_slice(shown_slice());
  elements_->set_slice(shown_slice());
  show_readout();
}

void TensorView::show_cell(int64_t row, int64_t column) {
  const QModelIndex index = model_->reach(row, column);
  table_->setCurrentIndex(index);
  table_->scrollTo(index, QAbstractItemView::PositionAtCenter);
}

void TensorView::show_element(int64_t element) {
  if (element >= element_count(value_->shape)) return;
  const Shape index = unravel(element, value_->shape);
  picker_->set_index(index);
  show_slice();
  const Slice& slice = picker_->slice();
  slice.wrap > 0
      ? show_cell(element / slice.wrap, element % slice.wrap)
      : show_cell(slice.row_axis < 0 ? 0 : index[slice.row_axis], slice.column_axis < 0 ? 0 : index[slice.column_axis]);
  // The cell may have been current already, in another slice.
  share_element();
}

std::optional<int64_t> TensorView::current_element() const {
  const QModelIndex index = table_->currentIndex();
  if (!value_ || !index.isValid()) return std::nullopt;
  const int64_t element = shown_slice().element_at(model_->row_of(index), model_->column_of(index));
  return element < element_count(value_->shape) ? std::optional(element) : std::nullopt;
}

// A job can end while the view is hidden and the selection has moved on.
bool TensorView::is_in_step() const {
  return value_ && !is_loading_ && shows_elements_ && shown() == session().capture() &&
         followed_ == session().selection();
}

// With no element selected, the table keeps its place from one pass to the next, and that becomes the element.
void TensorView::follow_element() {
  if (!is_in_step()) return;
  if (const auto element = followed_.element; element && element != current_element()) return show_element(*element);
  share_element();
}

void TensorView::share_element() {
  if (const auto element = current_element(); element && is_in_step()) session().point_at(element);
}

void TensorView::show_readout() {
  const QModelIndex index = table_->currentIndex();
  trace_->setVisible(index.isValid() && shows_elements_ && shown()->has_tensors());
  origin_->setVisible(index.isValid() && shows_elements_);
  const auto& binding = session().selected_binding();
  debug_->setVisible(index.isValid() && shows_elements_ && binding && binding->written &&
                     session().selection().moment == Moment::After);
  if (!current_element()) {
    const bool is_paged = model_->rowCount() < shown_slice().rows() || model_->columnCount() < shown_slice().columns();
    return readout_->setText(is_paged ? "The table is one page: click the heat map for another." : "");
  }
  QStringList coordinates;
  for (int64_t at : shown_slice().coordinates(model_->row_of(index), model_->column_of(index)))
    coordinates << QString::number(at);
  // Asking for a cell that has scrolled far away would load its window in place of the one on screen.
  if (!table_->isVisible() || table_->viewport()->rect().intersects(table_->visualRect(index)) || sender() != model_) {
    readout_->setText("[" + coordinates.join(", ") + "] = " + index.data().toString());
  }
  plots_->mark(model_->row_of(index), model_->column_of(index));
}

void TensorView::go_to_non_finite() {
  search_jobs_.start(
      [shown = shown_slice()](const Progress& progress) {
        return find_non_finite(shown.capture->reader, shown.value, progress);
      },
      [this](std::optional<int64_t> element) {
        if (element && value_) show_element(*element);
      });
}

void TensorView::copy_cells() {
  constexpr int64_t kMostCells = 1'000'000;
  const QItemSelection ranges = table_->selectionModel()->selection();
  if (ranges.isEmpty()) return;
  const QItemSelectionRange& range = ranges.first();
  const Region region{model_->row_of(range.topLeft()), model_->column_of(range.topLeft()), range.height(),
                      range.width()};
  if (region.rows * region.columns > kMostCells)
    return readout_->setText("Over a million cells: save as .npy instead.");
  export_jobs_.start(
      [shown = shown_slice(), region](const Progress& progress) { return as_rows(shown, region, progress); },
      [](const QString& text) { QApplication::clipboard()->setText(text); });
}

void TensorView::save() {
  const ShownSlice whole = shown_slice();
  const QString path = QFileDialog::getSaveFileName(this, "Save tensor", "tensor.npy", "NumPy arrays (*.npy)");
  if (path.isEmpty()) return;
  export_jobs_.start(
      [whole, path](const Progress& progress) {
        write_npy(path.toStdString(), read_tensor(whole.capture->reader, whole.value, progress));
        return "Saved " + path;
      },
      [this](const QString& message) { readout_->setText(message); });
}

}  // namespace wg
