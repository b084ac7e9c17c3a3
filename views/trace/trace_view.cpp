#include "views/trace/trace_view.h"

#include <QTreeView>

#include "capture/analysis/search.h"
#include "capture/analysis/values/faults.h"
#include "capture/analysis/values/trace.h"
#include "capture/analysis/values/values.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

struct ShownTrace {
  QString subject;
  std::vector<Row> rows;
  std::optional<int> first_non_finite;
};

ShownTrace trace_rows(const Reader& reader, Id tensor, int64_t element, const Progress& progress) {
  const Trace trace = trace_element(reader, tensor, element, progress);
  ShownTrace shown{qs(format_index(trace.lines.back().index) + " in " + reader.group(trace.group).name)};
  if (trace.captured) shown.subject += "  ·  the device wrote " + qs(format_element(*trace.captured, 0));
  for (const TraceLine& line : trace.lines) {
    const bool is_finite = std::isfinite(line.value.real(0));
    if (!is_finite && !shown.first_non_finite) shown.first_non_finite = static_cast<int>(shown.rows.size());
    const Node* node = line.node == 0 || line.operation == "constant" ? nullptr : &reader.node(line.node);
    Row row{{{.text = QString::number(shown.rows.size() + 1), .muted = true},
             {.text = qs(format_element(line.value, 0)), .alarming = !is_finite},
             {.text = qs(describe(line)), .muted = line.operands.empty() && line.elements_read == 0},
             {.text = node == nullptr ? QString() : qs(node->name),
              .tooltip = node == nullptr ? QString() : qs(node->name + "\n" + node->op + "  " + node->source)},
             {.text = qs(line.tensor), .muted = line.stored_in == 0},
             {.text = qs(format_index(line.index)), .muted = true}}};
    if (const auto origin = line.stored_in == 0 ? std::nullopt : origin_of(reader, line.stored_in)) {
      row.target = {.launch = origin->launch, .slot = origin->slot, .element = line.element};
      row.cells[4].tooltip = qs(line.tensor) + "\nDouble-click to follow this element back.";
    }
    shown.rows.push_back(std::move(row));
  }
  return shown;
}

}  // namespace

TraceView::TraceView(Session& shared)
    : View(shared, "Trace"),
      model_(new TableModel(
          {{"#", 3, true}, {"Value", 14, true}, {"Operation", 19}, {"Node"}, {"Tensor"}, {"Index", 13}}, this)),
      table_(make_table(model_, model_->columns())),
      jobs_([this](const QString& message) { body_->show_reason(message); }) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->setContentsMargins(8, 0, 8, 3);
  bar->addWidget(subject_ = new ElidedLabel, 1);
  bar->addStrut(fontMetrics().height() + 4);
  subject_->setObjectName("traced");
  column->addWidget(table_, 1);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));
  connect(table_, &QTreeView::activated, this, [this](const QModelIndex& index) {
    if (const Selection target = model_->row_at(index).target; target.launch != 0) session().show_element(target);
  });
}

void TraceView::selection_changed() {
  const auto& binding = session().selected_binding();
  const std::optional<int64_t> element = session().selection().element;
  if (!binding || binding->tensor == 0 || !element) {
    jobs_.cancel();
    if (!shown()->has_tensors() || (binding && binding->tensor == 0)) {
      return body_->show_reason("Only a model's tensors can be traced.",
                                "Origin shows what wrote the selected element.");
    }
    return body_->show_reason("Click an element in the Tensor view.", "Its value at each fused node appears here.");
  }
  jobs_.start([capture = shown(), tensor = binding->tensor,
               element](const Progress& progress) { return trace_rows(capture->reader, tensor, *element, progress); },
              [this](ShownTrace trace) {
                subject_->setText(trace.subject);
                model_->set_rows(std::move(trace.rows));
                body_->show_content();
                table_->scrollTo(model_->index(trace.first_non_finite.value_or(model_->rowCount() - 1), 0),
                                 QAbstractItemView::PositionAtCenter);
              });
}

}  // namespace wg
