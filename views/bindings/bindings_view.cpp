#include "views/bindings/bindings_view.h"

#include <QMenu>
#include <QScopedValueRollback>
#include <QTreeView>

#include "engine/base/text.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

QString format_extent(const Extent& extent) { return QString("%1×%2×%3").arg(extent.x).arg(extent.y).arg(extent.z); }

Cell value_cell(double value) {
  return {std::isnan(value) ? QString() : format_value(value, 3), value, format_value(value, 9)};
}

Cell fault_cell(int64_t count) {
  return {.text = QString::number(count), .number = count, .muted = count == 0, .alarming = count > 0};
}

}  // namespace

std::vector<Column> binding_columns() {
  return {{"Slot", 4, true},   {"Role", 6},      {"Tensor"},       {"Type", 5},      {"Shape", 13},   {"Buffer", 10},
          {"Offset", 8, true}, {"Min", 8, true}, {"Max", 8, true}, {"NaN", 4, true}, {"Inf", 4, true}};
}

std::vector<Row> binding_rows(const Reader& reader, Id launch, Id pass) {
  std::vector<Row> rows;
  for (const Binding& binding : reader.launch(launch).bindings) {
    std::optional<Snapshot> snapshot = reader.snapshot(pass, binding.slot, Moment::After);
    if (!snapshot) snapshot = reader.snapshot(pass, binding.slot, Moment::Before);
    std::optional<Value> layout;
    if (snapshot) {
      layout = snapshot->value;
    } else if (binding.tensor != 0) {
      layout = Value{.dtype = reader.tensor(binding.tensor).dtype, .shape = reader.tensor(binding.tensor).shape};
    }
    Row row{{{.text = QString::number(binding.slot), .number = binding.slot, .muted = true},
             {.text = qs(binding.role), .muted = !binding.written},
             {qs(slot_name(reader, launch, binding.slot))},
             {layout ? qs(name_of(layout->dtype)) : QString()},
             {layout ? qs(format_shape(layout->shape)) : QString()},
             {.text = binding.buffer == 0 ? QString() : qs(reader.buffer(binding.buffer).name), .muted = true},
             {.text = "0x" + QString::number(binding.offset, 16),
              .number = binding.offset,
              .tooltip = qs(format_bytes(binding.size)) + " from byte " + QString::number(binding.offset),
              .muted = true}},
            {launch, pass, binding.slot}};
    if (snapshot) {
      const TensorStats& stats = snapshot->value.stats;
      row.cells.insert(row.cells.end(), {value_cell(stats.min), value_cell(stats.max), fault_cell(stats.nan_count),
                                         fault_cell(stats.inf_count)});
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

BindingsView::BindingsView(Session& shared)
    : View(shared, "Bindings"),
      model_(new TableModel(binding_columns(), this)),
      table_(make_table(model_, model_->columns())),
      jobs_([this](const QString& message) { body_->show_reason(message); }) {
  auto* column = make_column(this);
  QHBoxLayout* bar = add_bar(column);
  bar->setContentsMargins(8, 0, 8, 3);
  bar->addWidget(launch_ = new ElidedLabel, 1);
  bar->addLayout(links_ = new QHBoxLayout);
  bar->addStrut(fontMetrics().height() + 4);
  column->addWidget(body_ = new ContentOrReason(table_), 1);
  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, [this](const QModelIndex& index) {
    if (following_ || !index.isValid()) return;
    const QScopedValueRollback leading(following_, true);
    session().select(model_->row_at(index).target);
  });
  connect(table_, &QTreeView::doubleClicked, this, [this] { session().reveal("Tensor"); });
}

void BindingsView::capture_changed() {
  pass_ = 0;
  jobs_.cancel();
  model_->set_rows({});
}

void BindingsView::selection_changed() {
  const Selection selection = session().selection();
  show_links();
  if (selection.launch == 0) {
    launch_->clear();
    return body_->show_reason("This capture has no passes.");
  }
  if (std::exchange(pass_, selection.pass) == selection.pass) return follow_slot();

  const Launch& launch = shown()->reader.launch(selection.launch);
  const Kernel& kernel = shown()->reader.kernel(launch.kernel);
  launch_->setText(QString("%1  ·  grid %2  ·  workgroup %3")
                       .arg(qs(kernel.name), format_extent(launch.grid), format_extent(kernel.workgroup)));
  jobs_.start([capture = shown(),
               selection](const Progress&) { return binding_rows(capture->reader, selection.launch, selection.pass); },
              [this](std::vector<Row> rows) {
                if (rows.empty()) {
                  body_->show_reason("No bindings were recorded for this pass.");
                } else {
                  body_->show_content();
                }
                model_->set_rows(std::move(rows));
                follow_slot();
              });
}

void BindingsView::follow_slot() {
  if (following_) return;
  const QScopedValueRollback guard(following_, true);
  for (int row = 0; row < model_->rowCount(); ++row) {
    const QModelIndex index = model_->index(row, 0);
    if (model_->row_at(index).target.slot != session().selection().slot) continue;
    table_->selectionModel()->setCurrentIndex(index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
  }
}

void BindingsView::show_links() {
  clear_layout(links_);
  const Binding* binding = session().selected_binding();
  if (binding == nullptr || binding->tensor == 0) return;
  const Reader& reader = shown()->reader;
  for (bool written : {true, false}) {
    std::vector<TensorUse> uses = reader.uses(binding->tensor);
    std::erase_if(uses, [&](const TensorUse& use) {
      return use.written != written || use.launch == session().selection().launch;
    });
    if (uses.empty()) continue;
    links_->addWidget(make_label(written ? "Written by" : "Read by", "muted"));
    const auto go_to = [this](const TensorUse& use) {
      return [this, use] {
        session().select({.launch = use.launch, .slot = use.slot, .element = session().selection().element});
      };
    };
    if (uses.size() == 1) {
      links_->addWidget(make_link(qs(reader.launch(uses[0].launch).name), go_to(uses[0])));
      continue;
    }
    auto* menu = new QMenu;
    QPushButton* link =
        make_link(qs(counted(std::ssize(uses), "pass", "passes")), [menu] { menu->popup(QCursor::pos()); });
    menu->setParent(link, menu->windowFlags());
    for (const TensorUse& use : uses)
      menu->addAction(without_mnemonic(qs(reader.launch(use.launch).name)), this, go_to(use));
    links_->addWidget(link);
  }
}

}  // namespace wg
