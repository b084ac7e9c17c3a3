#include "views/faults/faults_view.h"

#include <QGridLayout>
#include <QScopedValueRollback>
#include <QScrollArea>
#include <QSplitter>
#include <QTreeView>

#include "capture/analysis/values/faults.h"
#include "capture/analysis/values/site.h"
#include "engine/base/text.h"
#include "views/common/widgets.h"
#include "views/setup/rerun.h"

namespace wg {
namespace {

using namespace capture;

Row row_of(const OpenCapture& capture, const ListedFault& listed) {
  const Fault& fault = listed.fault;
  const StepTiming* step = capture.timing.step_of(listed.place.launch);
  const std::string& maker =
      fault.node != 0 ? capture.reader.node(fault.node).name : capture.reader.launch(listed.place.launch).name;
  const bool is_note = fault.severity == Severity::Note;
  const int64_t number = !capture.has_repeats() || step == nullptr ? fault.pass : step->step;
  return {{{.text = QString::number(number), .muted = true},
           {.text = qs(fault.kind).replace('_', ' '),
            .tooltip = qs(name_of(fault.severity)),
            .muted = is_note,
            .alarming = fault.severity == Severity::Fault,
            .warning = fault.severity == Severity::Warning},
           {.text = qs(fault.moment == Moment::Before ? fault.tensor : maker),
            .tooltip = qs(listed.headline),
            .muted = is_note},
           {.text = fault.count == 0 ? QString() : QString::number(fault.count), .muted = is_note}},
          listed.place};
}

QString describe_counts(const std::vector<ListedFault>& faults) {
  const auto count = [&](Severity severity) {
    return std::ranges::count(faults, severity, [](const ListedFault& listed) { return listed.fault.severity; });
  };
  return qs(
      join({counted(count(Severity::Fault), "fault", "faults"),
            counted(count(Severity::Warning), "warning", "warnings"), counted(count(Severity::Note), "note", "notes")},
           "  ·  "));
}

}  // namespace

FaultsView::FaultsView(Session& shared)
    : View(shared, "Faults"), model_(new TableModel({}, this)), table_(make_table(model_, model_->columns())) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(counts_ = new ElidedLabel({}, "muted"), 1);
  counts_->setObjectName("fault counts");
  bar->addWidget(check_ = make_link("Set up a run with --check", [this] { session().rerun({"--check"}); }));
  check_->setToolTip("Only NaN and Inf were looked for. --check also compares each group with the reference.");

  auto* page = new QWidget;
  page->setBackgroundRole(QPalette::Base);
  details_ = make_column(page, 7);
  details_->setContentsMargins(12, 8, 10, 8);
  auto* scroll = new QScrollArea;
  scroll->setObjectName("fault details");
  scroll->setWidgetResizable(true);
  scroll->setWidget(page);
  auto* sides = new QSplitter;
  sides->addWidget(table_);
  sides->addWidget(scroll);
  sides->setSizes({4600, 5400});
  column->addWidget(sides, 1);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));

  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, [this](const QModelIndex& index) {
    if (!following_ && index.isValid()) session().select(model_->row_at(index).target);
  });
  // The row that is shown by default is current already, so a click on it changes nothing above.
  connect(table_, &QTreeView::clicked, this,
          [this](const QModelIndex& index) { session().select(model_->row_at(index).target); });
  connect(table_, &QTreeView::activated, this,
          [this](const QModelIndex& index) { session().show_element(model_->row_at(index).target); });
}

bool FaultsView::could_check() const {
  return shown()->coverage.method != "reference" && !shown()->reader.info("model").empty();
}

void FaultsView::capture_changed() {
  sites_ = std::make_shared<PassSites>(shown()->reader);
  std::vector<Row> rows;
  for (const ListedFault& listed : shown()->faults) rows.push_back(row_of(*shown(), listed));
  const int digits = int(QString::number(shown()->timing.whole.passes).size()) + 1;
  change_columns(table_, model_, {{"#", std::max(digits, 3), true}, {"Kind", 12}, {"Where"}, {"Count", 7, true}});
  model_->set_rows(std::move(rows));
  const std::string& unexamined = shown()->coverage.shortfall;
  if (!shown()->faults.empty()) {
    check_->setVisible(could_check());
    return body_->show_content();
  }
  if (!unexamined.empty()) {
    body_->show_reason(shown()->coverage.has_looked ? "No fault was found, but there may be some."
                                                    : "This capture holds too little to be checked.",
                       as_sentence(qs(unexamined)));
  } else if (shown()->coverage.method == "reference") {
    body_->show_reason("No faults: every group matches the reference.", "Errors shows by how much.");
  } else {
    const int64_t left_out = shown()->coverage.left_out_passes;
    body_->show_reason(
        "No pass makes a NaN or an infinity.",
        (left_out > 0 ? qs(counted(left_out, "pass was", "passes were")) + " left out by --only or --passes. "
                      : QString()) +
            "Wrong but finite values were not looked for.");
  }
  if (shown()->has_program() && shown()->passes_with_values.empty() && !shown()->timing.steps.empty())
    body_->offer("Set up a recording with --buffers all", [this] { session().rerun({"--buffers", "all"}); });
  if (could_check()) body_->offer("Set up a run with --check", [this] { session().rerun({"--check"}); });
}

void FaultsView::range_changed() {
  const std::vector<ListedFault>& faults = shown()->faults;
  std::vector<ListedFault> in_range;
  for (int row = 0; row < std::ssize(faults); ++row) {
    const bool is_shown = shown()->lies_in(faults[row].place, session().range());
    table_->setRowHidden(row, {}, !is_shown);
    if (is_shown) in_range.push_back(faults[row]);
  }
  counts_->setText(describe_counts(in_range) + (session().range() ? " in the range" : "") +
                   (shown()->coverage.shortfall.empty() ? "" : "  ·  there may be more"));
}

// The selected fault, or else the selected pass's first, or else the one that was shown.
void FaultsView::selection_changed() {
  const std::vector<ListedFault>& faults = shown()->faults;
  if (faults.empty()) return;
  const Selection& selection = session().selection();
  QModelIndex index =
      shown()->has_repeats() ? model_->find_launch(selection.launch) : model_->find_pass(selection.pass);
  if (selection.fault) index = model_->index(static_cast<int>(*selection.fault), 0);
  if (!index.isValid()) index = table_->currentIndex();
  if (!index.isValid()) index = model_->index(static_cast<int>(session().first_fault().value_or(0)), 0);
  const QScopedValueRollback guard(following_, true);
  if (table_->currentIndex().row() != index.row()) table_->setCurrentIndex(index);
  show_details(faults[index.row()]);
}

void FaultsView::show_details(const ListedFault& listed) {
  const Fault& fault = listed.fault;
  const Reader& reader = shown()->reader;
  clear_layout(details_);
  details_->addWidget(make_paragraph(listed.headline, fault.severity == Severity::Fault ? "fault" : "strong"));
  add_actions(listed);
  auto* grid = new QGridLayout;
  grid->setColumnStretch(1, 1);
  grid->setHorizontalSpacing(12);
  grid->setVerticalSpacing(3);
  const auto add = [grid](const char* name, const std::string& text) {
    if (text.empty()) return;
    const int row = grid->rowCount();
    grid->addWidget(make_label(name, "muted"), row, 0, Qt::AlignTop);
    grid->addWidget(make_paragraph(text, ""), row, 1);
  };
  add("Why", fault.detail);
  add("Operands", format_operands(fault));
  add("Try", fault.advice);
  if (fault.node != 0) {
    const Node& node = reader.node(fault.node);
    add("Node", node.name + " (" + node.op + ")" + (node.source.empty() ? "" : ", " + node.source));
  } else {
    const PassSite site = sites_->of(fault.pass);
    add("Scope", site.scope);
    add(site.is_backward ? "Forward" : "Source", site.source);
    add("Iteration", site.iteration ? std::to_string(*site.iteration) : "");
  }
  add(shown()->has_tensors() ? "Tensor" : "Binding", fault.tensor);
  add("Pass",
      (shown()->has_repeats() ? "" : std::to_string(fault.pass) + ", ") + reader.launch(listed.place.launch).name);
  details_->addLayout(grid);
  details_->addStretch();
}

void FaultsView::add_actions(const ListedFault& listed) {
  auto* row = new QHBoxLayout;
  const auto add = [this, &row](const QString& text, const QString& tip, const std::function<void()>& clicked) {
    auto* button = new QPushButton(text);
    button->setToolTip(plain_tooltip(tip));
    connect(button, &QPushButton::clicked, this, clicked);
    row->addWidget(button);
  };
  add("Show values", "Go to the element in the Tensor view",
      [this, place = listed.place] { session().show_element(place); });
  if (shown()->has_stacks) {
    add("Show line", "Go to its line in the Source view", [this, place = listed.place] {
      session().select(place);
      session().reveal("Source");
    });
  }
  if (!listed.fault.fixes.empty()) {
    row->addStretch();
    details_->addLayout(std::exchange(row, new QHBoxLayout));
  }
  constexpr size_t kMostFixes = 2;
  const std::span fixes(listed.fault.fixes);
  for (const std::vector<std::string>& words : fixes.first(std::min(fixes.size(), kMostFixes))) {
    const QStringList fix = to_list(words);
    add("Try " + fix.value(0).section('=', 0, 0) + "…", "Set up the same run with " + shell_line(fix),
        [this, fix] { session().rerun(fix); });
  }
  row->addStretch();
  details_->addLayout(row);
}

}  // namespace wg
