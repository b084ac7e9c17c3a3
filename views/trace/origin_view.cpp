#include "views/trace/origin_view.h"

#include <QTreeView>

#include "capture/analysis/values/origin.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

struct ShownOrigin {
  QString summary;
  std::vector<Row> rows;
};

Row row_of(const Reader& reader, const OriginStep& step) {
  const bool is_pass = step.kind == OriginStep::Kind::Pass;
  Row row{{{.text = is_pass ? QString::number(step.pass) : QString(), .muted = true},
           {.text = qs(format_value(step.value)), .alarming = !std::isfinite(step.value.value_or(0))},
           {.text = qs(format_place(step)),
            .tooltip = step.is_exact ? QString()
                                     : "A likely element: which ones a kernel reads and writes is not always known",
            .muted = true},
           {.text = qs(step.name), .muted = !is_pass},
           {.text = qs(format_inputs(step)), .muted = true},
           {.text = qs(describe(step.site))}}};
  if (is_pass) row.target = {reader.pass(step.pass).launch, step.pass, step.slot, Moment::After, step.element};
  return row;
}

ShownOrigin origin_rows(const Reader& reader, const ElementPlace& place, const Progress& progress) {
  const ValueOrigin origin = find_origin(reader, place, progress);
  ShownOrigin shown{qs(origin.summary)};
  for (const OriginStep& step : origin.steps) {
    if (shown.rows.size() == ValueOrigin::kStepsAtEachEnd && origin.omitted > 0)
      shown.rows.push_back({{{}, {}, {}, {.text = QString("%1 more").arg(origin.omitted), .muted = true}, {}, {}}});
    shown.rows.push_back(row_of(reader, step));
  }
  return shown;
}

}  // namespace

OriginView::OriginView(Session& shared)
    : View(shared, "Origin"),
      model_(new TableModel(
          {{"Pass", 6, true}, {"Value", 10, true}, {"Index", 11}, {"Written by", 18}, {"From", 12}, {"Where"}}, this)),
      table_(make_table(model_, model_->columns())),
      jobs_([this](const QString& message) { body_->show_reason(message); }) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->setContentsMargins(8, 0, 8, 3);
  bar->addWidget(summary_ = new ElidedLabel, 1);
  bar->addStrut(fontMetrics().height() + 4);
  summary_->setObjectName("origin summary");
  column->addWidget(table_, 1);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));
  connect(table_, &QTreeView::activated, this, [this](const QModelIndex& index) {
    const Selection target = model_->row_at(index).target;
    if (target.launch == 0) return;
    session().select(target);
    session().reveal("Tensor");
  });
}

void OriginView::selection_changed() {
  const auto& binding = session().selected_binding();
  const Selection& selection = session().selection();
  // Without bytes there is no element to click, but a fault names one.
  if (!binding || selection.pass == 0 || (!selection.element && !selection.fault)) {
    jobs_.cancel();
    return body_->show_reason("Click an element in the Tensor view, or a fault.",
                              "What wrote it, and from what, appears here.");
  }
  const ElementPlace place{selection.pass, binding->slot, selection.moment, selection.element};
  jobs_.start(
      [capture = shown(), place](const Progress& progress) { return origin_rows(capture->reader, place, progress); },
      [this](ShownOrigin origin) {
        if (origin.rows.empty()) return body_->show_reason(origin.summary);
        summary_->setText(origin.summary);
        model_->set_rows(std::move(origin.rows));
        body_->show_content();
      });
}

}  // namespace wg
