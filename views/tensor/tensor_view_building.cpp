// The Tensor view's widgets, and what each is connected to.
#include <QAction>
#include <QComboBox>
#include <QHeaderView>
#include <QLineEdit>
#include <QSplitter>
#include <QToolButton>

#include "views/common/name_box.h"
#include "views/common/widgets.h"
#include "views/tensor/changes_bar.h"
#include "views/tensor/element_pane.h"
#include "views/tensor/history_pane.h"
#include "views/tensor/plot_pane.h"
#include "views/tensor/slice_picker.h"
#include "views/tensor/tensor_view.h"
#include "views/tensor/value_table.h"

namespace wg {

using capture::Moment;

TensorView::TensorView(Session& shared)
    : View(shared, "Tensor"),
      value_jobs_([this](const QString& message) {
        show_nothing(message, layout_->text().isEmpty() ? "" : "Clear “Read as” to see the tensor as it was stored.");
      }),
      search_jobs_([this](const QString& message) { readout_->setText(message); }),
      export_jobs_([this](const QString& message) { readout_->setText(message); }) {
  auto* column = make_column(this);
  make_controls(add_bar(column));
  column->addWidget(make_fault_bar());
  column->addWidget(body_ = new ContentOrReason(make_content()), 1);
  column->addWidget(history_ = new HistoryPane(shared), 3);
  history_->hide();
}

void TensorView::make_controls(QHBoxLayout* bar) {
  bar->addWidget(slot_ = new NameBox, 2);
  slot_->setObjectName("slot");
  slot_->setMinimumWidth(128);
  bar->addWidget(moment_ = new QComboBox);
  moment_->addItem("Before", static_cast<int>(Moment::Before));
  moment_->addItem("After", static_cast<int>(Moment::After));
  moment_->setToolTip("The slot's contents before or after the pass");
  for (QComboBox* box : {slot_, moment_}) {
    connect(box, &QComboBox::activated, this, [this] {
      Selection selection = session().selection();
      if (const int64_t slot = slot_->currentData().toLongLong(); slot != selection.slot)
        selection = {selection.launch, selection.pass, slot};
      selection.moment = static_cast<Moment>(moment_->currentData().toInt());
      session().select(selection);
    });
  }
  bar->addWidget(form_ = new QComboBox);
  form_->setObjectName("form");
  form_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  connect(form_, &QComboBox::activated, this, [this] {
    if (shown()->has_tensors()) layout_->clear();
    load_value();
  });
  bar->addWidget(member_ = new NameBox, 1);
  member_->setObjectName("member");
  member_->setToolTip("One member of the struct that the shader declares");
  member_->hide();
  connect(member_, &QComboBox::activated, this, [this] {
    layout_->setText(member_->currentData().toString());
    take_layout();
  });
  bar->addWidget(type_ = new ElidedLabel({}, "muted"));
  type_->setObjectName("type");
  moment_->setObjectName("moment");
  bar->addWidget(layout_ = new QLineEdit);
  layout_->setObjectName("read as");
  layout_->setPlaceholderText("Read as f16:2x64");
  layout_->setToolTip("Read the bytes as another type and shape: f16:2x64, u8 or 2x64");
  layout_->setMinimumWidth(76);
  layout_->setMaximumWidth(136);
  layout_->setClearButtonEnabled(true);
  connect(layout_, &QLineEdit::returnPressed, this, &TensorView::take_layout);
  connect(layout_, &QLineEdit::textEdited, this, [this](const QString& text) {
    if (text.isEmpty()) take_layout();
  });
  bar->addWidget(over_iterations_ = new QToolButton);
  over_iterations_->setObjectName("over iterations");
  over_iterations_->setText("Iterations");
  over_iterations_->setToolTip("This tensor's minimum, mean and maximum in each iteration");
  over_iterations_->setCheckable(true);
  connect(over_iterations_, &QToolButton::clicked, this, &TensorView::show_history);
  bar->addWidget(writer_ = make_tool_button("writer", "Go to the pass that wrote this tensor (Alt+Up)", [this] {
                   if (const auto writer = session().writer()) session().select(*writer);
                 }));
  writer_->setObjectName("writer");
  bar->addWidget(save_ = make_tool_button("save", "Save as .npy…", [this] { save(); }));
}

QWidget* TensorView::make_fault_bar() {
  fault_bar_ = new QWidget;
  QHBoxLayout* bar = add_bar(make_column(fault_bar_));
  bar->setContentsMargins(8, 1, 8, 2);
  bar->addWidget(headline_ = new ElidedLabel({}, "fault"), 1);
  headline_->setObjectName("headline");
  bar->addWidget(make_link("Why, and what to try", [this] { session().reveal("Faults"); }));
  return fault_bar_;
}

QWidget* TensorView::make_content() {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  axes_bar_ = bar->parentWidget();
  bar->addWidget(picker_ = new SlicePicker([this] {
                   show_slice();
                   share_element();
                 }),
                 1);
  bar->addWidget(changes_ = new ChangesBar(
                     [this] {
                       if (const auto element = changes_->next_after(current_element())) show_element(*element);
                     },
                     [this] { show_slice(); }));
  bar->addWidget(form_note_ = new ElidedLabel({}, "muted"));

  const auto failed = [this](const QString& message) { show_nothing(message, {}); };
  plots_ = new PlotPane([this](int64_t row, int64_t at) { show_cell(row, at); }, failed);
  table_ = new ValueTable;
  table_->setObjectName("values");
  table_->setModel(model_ = new ValueModel(this, failed));
  table_->setWordWrap(false);
  table_->setMinimumHeight(3 * fontMetrics().height());
  table_->setSelectionMode(QAbstractItemView::ContiguousSelection);

  table_->verticalHeader()->setMinimumSectionSize(1);
  table_->verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 5);
  table_->addAction("Copy", QKeySequence::Copy, this, [this] { copy_cells(); })->setShortcutContext(Qt::WidgetShortcut);
  table_->setContextMenuPolicy(Qt::ActionsContextMenu);
  for (QHeaderView* header : {table_->horizontalHeader(), table_->verticalHeader()})
    header->setHighlightSections(false);
  connect(table_->selectionModel(), &QItemSelectionModel::currentChanged, this, [this] {
    show_readout();
    share_element();
  });
  connect(model_, &ValueModel::dataChanged, this, &TensorView::show_readout);

  auto* panes = new QSplitter;
  panes->addWidget(plots_);
  panes->addWidget(elements_ = new ElementPane(
                       table_,
                       [this](int64_t element) {
                         if (value_) show_element(element);
                       },
                       [this](const QString& message) { readout_->setText(message); }));
  panes->setSizes({5500, 4500});
  column->addWidget(panes, 1);

  QHBoxLayout* footer = add_bar(column);
  footer->addLayout(extremes_ = new QHBoxLayout);
  footer->addWidget(statistics_ = new ElidedLabel({}, "muted"), 1);
  // It gives way to the selected element's value.
  statistics_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  footer->addLayout(faults_ = new QHBoxLayout);
  footer->addWidget(readout_ = new ElidedLabel);
  readout_->setObjectName("readout");
  readout_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  footer->addWidget(trace_ = make_link("Trace", [this] { session().reveal("Trace"); }));
  trace_->setToolTip("Show this element at each node of the group that writes it");
  footer->addWidget(origin_ = make_link("Origin", [this] { session().reveal("Origin"); }));
  origin_->setToolTip("Show what wrote this element, and from what, back to its first cause");
  footer->addWidget(debug_ = make_link("Debug this element", [this] { session().reveal("Debug"); }));
  debug_->setObjectName("debug element");
  debug_->setToolTip("Step through the thread that wrote it (Ctrl+D)");
  return content;
}

}  // namespace wg
