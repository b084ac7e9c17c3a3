#include "views/pass/pass_view.h"

#include <QSplitter>
#include <QTreeView>

#include "capture/analysis/scopes.h"
#include "engine/base/text.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

Row row_of(const QString& name, const QString& value) { return {{{.text = name, .muted = true}, {value}}}; }

std::vector<Row> origin_rows(const Reader& reader, const Pass& pass) {
  std::vector<Row> rows;
  if (pass.scope != 0) rows.push_back(row_of("Scope", qs(describe_scopes(scopes_around(reader, pass)))));
  for (QString heading = "Stack"; const Frame& frame : reader.stack(pass.stack))
    rows.push_back(row_of(std::exchange(heading, {}), qs(describe(frame))));
  return rows;
}

std::vector<Row> argument_rows(const Arguments& arguments) {
  std::vector<Row> rows;
  for (const auto& [name, value] : arguments.values) rows.push_back(row_of(qs(name), qs(value)));
  for (const auto& [name, value] : arguments.attributes) rows.push_back(row_of(qs(name), QString::number(value)));
  return rows;
}

std::vector<Row> fact_rows(const OpenCapture& capture, const TimelinePass& pass, const std::vector<Row>& origin) {
  const Launch& launch = capture.reader.launch(pass.launch);
  const Kernel& kernel = capture.reader.kernel(launch.kernel);
  const auto queue_name = [&](size_t lane) { return qs(capture.timeline.lanes()[lane].queue.name); };
  const QString start = QString::number(double(pass.start_ns - capture.origin_ns()) / 1e6, 'f', 3) + " ms";
  std::vector<Row> rows{
      row_of("Pass", QString("%1, on %2 at %3").arg(QString::number(pass.id), queue_name(pass.lane), start)),
      row_of("Time", qs(describe_time(pass.duration_ns, pass.disturbed)))};
  if (const auto call = capture.timeline.call_of(pass)) {
    // The two clocks agree only to a few microseconds.
    const int64_t delay_ns = std::max<int64_t>(pass.start_ns - call->start_ns, 0);
    rows.push_back(
        row_of("Call", QString("%1 on %2, %3 before")
                           .arg(qs(call->name), queue_name(call->lane), qs(format_duration(double(delay_ns))))));
  }
  rows.push_back(row_of("Kernel", qs(kernel.name)));
  rows.push_back(row_of("Group", qs(capture.reader.group(launch.group).name)));
  if (kernel.workgroup != kNoExtent || launch.grid != kNoExtent)
    rows.push_back(row_of("Grid", format_extent(launch.grid) + " workgroups of " + format_extent(kernel.workgroup)));
  rows.insert(rows.end(), origin.begin(), origin.end());
  return rows;
}

QTreeView* make_list(TableModel* model, const char* name) {
  QTreeView* table = make_table(model, model->columns());
  table->setObjectName(name);
  table->setTextElideMode(Qt::ElideRight);
  return table;
}

}  // namespace

PassView::PassView(Session& shared)
    : View(shared, "Pass"),
      facts_(new TableModel({{"", 7}, {""}}, this)),
      arguments_(new TableModel({{"Launch value"}, {""}}, this)),
      jobs_([this](const QString& message) { arguments_body_->show_reason(message); }) {
  auto* sides = new QSplitter;
  QTreeView* facts = make_list(facts_, "facts");
  facts->setHeaderHidden(true);
  sides->addWidget(facts);
  sides->addWidget(arguments_body_ = new ContentOrReason(make_list(arguments_, "arguments")));
  sides->setSizes({5500, 4500});
  make_column(this)->addWidget(body_ = new ContentOrReason(sides));
}

void PassView::selection_changed() {
  const auto pass = shown()->on_timeline(session().selection());
  if (!pass) return body_->show_reason("No pass was timed.");
  if (std::exchange(pass_, pass->id) == pass->id) return;
  facts_->set_rows(fact_rows(*shown(), *pass, {}));
  body_->show_content();
  jobs_.start(
      [capture = shown(), shown_pass = *pass](const Progress&) {
        const Pass record = capture->reader.pass(shown_pass.id);
        return std::pair(fact_rows(*capture, shown_pass, origin_rows(capture->reader, record)),
                         argument_rows(capture->reader.arguments(record)));
      },
      [this](std::pair<std::vector<Row>, std::vector<Row>> loaded) {
        auto [facts, rows] = std::move(loaded);
        facts_->set_rows(std::move(facts));
        rows.empty() ? arguments_body_->show_reason("No launch values were recorded.")
                     : arguments_body_->show_content();
        arguments_->set_rows(std::move(rows));
      });
}

}  // namespace wg
