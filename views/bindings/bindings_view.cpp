#include "views/bindings/bindings_view.h"

#include <QMenu>
#include <QScopedValueRollback>
#include <QTreeView>
#include <algorithm>

#include "capture/analysis/values/changes.h"
#include "capture/store/memory_orders.h"
#include "engine/base/text.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

Cell value_cell(double value) {
  return {std::isnan(value) ? QString() : format_value(value, 3), value, format_value(value, 9)};
}

Cell fault_cell(int64_t count) {
  // The column is narrow, and a large buffer may hold millions.
  const auto [unit, suffix] =
      count >= 1'000'000 ? std::pair{1'000'000, "M"} : (count >= 10'000 ? std::pair{1000, "k"} : std::pair{1, ""});
  return {.text = QString::number(count / unit) + suffix,
          .number = count,
          .tooltip = QString::number(count),
          .muted = count == 0,
          .alarming = count > 0};
}

Cell type_cell(const Value& value) {
  const QString type = qs(name_of(value.dtype));
  return {.text = value.is_guess ? type + "?" : type,
          .tooltip = type + " " + qs(format_shape(value.shape)) +
                     (value.is_guess ? "\nThe type is a guess. Tensor can read the bytes as another." : "")};
}

Cell name_cell(const QString& name, const MemoryOrder& order) {
  if (order.name.empty()) return {name};
  return {.text = name + " (" + qs(order.name) + ")",
          .tooltip = name + "\nThe kernel finds it " + qs(order.name) +
                     ". Its shape, values and indices are shown in the model's order."};
}

Cell changes_cell(const std::vector<ByteRange>& changes) {
  return {.text = changes.empty() ? "nothing" : qs(format_bytes(changed_bytes(changes))),
          .tooltip = "The pass changed " + qs(describe_changes(changes)),
          .muted = changes.empty()};
}

// Where kernels name no binding, as on CUDA, a binding's place is its name already.
bool has_place_column(const OpenCapture& capture) {
  const auto has_name = [](const Binding& binding) { return !binding.name.empty(); };
  return capture.passes_with_values.empty() ||
         std::ranges::any_of(capture.bindings_of(capture.passes_with_values.front()), has_name);
}

// The first few, as "n = 64  ·  scale = 2".
QString arguments_line(const Arguments& arguments) {
  constexpr qsizetype kMostShown = 24;
  QStringList parts;
  for (const auto& [name, value] : arguments.values) {
    if (parts.size() < kMostShown) parts << qs(name) + " = " + qs(value);
  }
  return parts.join("  ·  ");
}

}  // namespace

std::vector<Column> binding_columns(const OpenCapture& capture) {
  const bool is_crowded = !capture.has_tensors() && has_place_column(capture);
  // Where room is short, a binding's place gives way to what it holds.
  std::vector<Column> columns{{"Slot", 4, true}, {"Role", 6}};
  if (capture.has_tensors()) {
    columns.insert(columns.end(),
                   {{"Tensor"}, {"Type", 5}, {"Shape", 13}, {"Buffer", 10, false, 1}, {"Offset", 8, true, 2}});
  } else if (capture.passes_with_values.empty()) {
    columns.insert(columns.end(),
                   {{"Name"}, {"Place", 22, false, 1}, {"Buffer", 22}, {"Offset", 11, true}, {"Size", 9, true}});
    return columns;
  } else {
    columns.push_back({"Name"});
    if (is_crowded) columns.push_back({"Place", 15, false, 4});
    columns.insert(columns.end(), {{"Buffer", is_crowded ? 8 : 12, false, 2},
                                   {"Offset", is_crowded ? 6 : 9, true, 3},
                                   {"Size", 7, true},
                                   {"Changed", 8, true, 1},
                                   {"Type", 5}});
  }
  const int digits = is_crowded ? 7 : 8;
  columns.insert(columns.end(), {{"Min", digits, true}, {"Max", digits, true}, {"NaN", 4, true}, {"Inf", 4, true}});
  return columns;
}

std::vector<Row> binding_rows(const OpenCapture& capture, Id launch, Id pass) {
  const Reader& reader = capture.reader;
  const std::vector<Snapshot> snapshots = reader.snapshots(pass);
  const bool shows_place = has_place_column(capture);
  std::map<Id, MemoryOrder> orders = read_memory_orders(reader);
  std::vector<Row> rows;
  for (const Binding& binding : reader.bindings(reader.pass(pass))) {
    const Snapshot* snapshot = latest_snapshot(snapshots, binding.slot);
    std::optional<Value> layout;
    if (snapshot != nullptr) {
      layout = snapshot->value;
    } else if (binding.tensor != 0) {
      layout = Value{.dtype = reader.tensor(binding.tensor).dtype, .shape = reader.tensor(binding.tensor).shape};
    }
    const Cell type = layout ? type_cell(*layout) : Cell();
    const Cell buffer{.text = qs(buffer_name(reader, binding.buffer)), .muted = true};
    const Cell offset{.text = "0x" + QString::number(binding.offset, 16),
                      .number = binding.offset,
                      .tooltip = qs(format_bytes(binding.size)) + " from byte " + QString::number(binding.offset),
                      .muted = true};
    std::vector<Cell> cells{{.text = QString::number(binding.slot), .number = binding.slot, .muted = true},
                            {.text = qs(binding.role), .muted = !binding.written},
                            name_cell(qs(slot_name(reader, binding)), orders[binding.tensor])};
    if (!capture.has_tensors()) {
      if (shows_place) cells.push_back({.text = qs(describe(binding.location)), .muted = true});
      cells.insert(cells.end(),
                   {buffer,
                    offset,
                    {.text = qs(format_bytes(binding.size)), .tooltip = qs(counted(binding.size, "byte", "bytes"))},
                    has_changes(snapshots, binding.slot) ? changes_cell(reader.changes(pass, binding.slot)) : Cell(),
                    type});
    } else {
      cells.insert(cells.end(), {type, {layout ? qs(format_shape(layout->shape)) : QString()}, buffer, offset});
    }
    if (snapshot != nullptr) {
      const TensorStats& stats = snapshot->value.stats;
      cells.insert(cells.end(), {value_cell(stats.min), value_cell(stats.max), fault_cell(stats.nan_count),
                                 fault_cell(stats.inf_count)});
    }
    rows.push_back({std::move(cells), {launch, pass, binding.slot}});
  }
  return rows;
}

BindingsView::BindingsView(Session& shared)
    : View(shared, "Bindings"),
      model_(new TableModel({}, this)),
      table_(make_table(model_, model_->columns())),
      jobs_([this](const QString& message) { body_->show_reason(message); }) {
  auto* column = make_column(this);
  QHBoxLayout* bar = add_bar(column);
  bar->setContentsMargins(8, 0, 8, 3);
  bar->addWidget(launch_ = new ElidedLabel);
  bar->addLayout(links_ = new QHBoxLayout);
  bar->addStrut(fontMetrics().height() + 4);
  bar->insertWidget(1, arguments_ = new ElidedLabel({}, "muted"), 1);
  arguments_->setObjectName("launch values");
  arguments_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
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
  arguments_->clear();
  change_columns(table_, model_, binding_columns(*shown()));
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
                       .arg(qs(short_kernel_name(shown()->reader, launch)), format_extent(launch.grid),
                            format_extent(kernel.workgroup)));
  jobs_.start(
      [capture = shown(), selection](const Progress&) {
        return std::pair(binding_rows(*capture, selection.launch, selection.pass),
                         arguments_line(capture->reader.arguments(capture->reader.pass(selection.pass))));
      },
      [this](std::pair<std::vector<Row>, QString> loaded) {
        arguments_->setText(loaded.second.isEmpty() ? QString() : "·  " + loaded.second);
        if (loaded.first.empty()) {
          body_->show_reason("No bindings were recorded for this pass.",
                             qs(why_no_bindings(shown()->reader, session().selection().launch)));
        } else {
          body_->show_content();
        }
        model_->set_rows(std::move(loaded.first));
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

void BindingsView::show_neighbours() {
  const auto add = [this](const QString& title, const QString& tip, const std::optional<Selection>& target) {
    if (!target) return;
    QPushButton* link =
        make_link(title + QString::number(target->pass), [this, to = *target] { session().select(to); });
    link->setToolTip(plain_tooltip(tip + qs(shown()->reader.launch(target->launch).name)));
    links_->addWidget(link);
  };
  add("Writer ", "The last pass before this one that may write the range:\n", session().writer());
  add("Reader ", "The next pass that may read the range:\n", session().next_reader());
}

void BindingsView::show_links() {
  clear_layout(links_);
  if (!shown()->has_tensors()) return show_neighbours();
  const auto& binding = session().selected_binding();
  if (!binding || binding->tensor == 0) return;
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
