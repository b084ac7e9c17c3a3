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

// A model's node, or a program's line, or failing those the kernel.
QString where_of(const OpenCapture& capture, const ListedFault& listed) {
  const Fault& fault = listed.fault;
  const bool is_given = fault.moment == Moment::Before;
  if (fault.node != 0 && !is_given) return qs(capture.reader.node(fault.node).name);
  if (!capture.has_tensors() && !listed.source.empty()) return qs(listed.source).section('/', -1);
  if (is_given) return qs(fault.tensor);
  return listed.place.launch == 0 ? QString() : qs(capture.reader.launch(listed.place.launch).name);
}

Row row_of(const OpenCapture& capture, const ListedFault& listed, bool shows_scope) {
  const Fault& fault = listed.fault;
  const StepTiming* step = capture.has_repeats() ? capture.timing.step_of(listed.place.launch) : nullptr;
  const bool is_note = fault.severity == Severity::Note;
  Row row{{{.text = fault.pass == 0 ? QString() : QString::number(step == nullptr ? fault.pass : step->step),
            .muted = true},
           {.text = kind_of(listed),
            .tooltip = qs(name_of(fault.severity)),
            .muted = is_note,
            .alarming = fault.severity == Severity::Fault,
            .warning = fault.severity == Severity::Warning},
           {.text = where_of(capture, listed), .tooltip = qs(listed.headline), .muted = is_note}},
          listed.place};
  if (shows_scope) row.cells.push_back({.text = qs(listed.scope), .muted = true});
  row.cells.push_back({.text = fault.count == 0 ? QString() : QString::number(fault.count), .muted = is_note});
  return row;
}

QString describe_counts(const std::vector<Severity>& severities) {
  const auto count = [&](Severity severity) { return std::ranges::count(severities, severity); };
  return qs(
      join({counted(count(Severity::Fault), "fault", "faults"),
            counted(count(Severity::Warning), "warning", "warnings"), counted(count(Severity::Note), "note", "notes")},
           "  ·  "));
}

constexpr const char* kEmulate = "Check the kernels";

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
  bar->addWidget(emulate_ = make_link(kEmulate, [this] { session().emulate(); }));
  emulate_->setToolTip("Emulate each kernel, to find races, overruns, divergent barriers and uninitialised values");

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
  sides->setSizes({5200, 4800});
  column->addWidget(sides, 1);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));

  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, [this](const QModelIndex& index) {
    if (!following_ && index.isValid()) choose(index);
  });
  // The row that is shown by default is current already, so a click on it changes nothing above.
  connect(table_, &QTreeView::clicked, this, &FaultsView::choose);
  connect(table_, &QTreeView::activated, this, [this](const QModelIndex& index) { session().show_fault(index.row()); });
}

// One that is no pass's cannot become the selection.
void FaultsView::choose(const QModelIndex& index) {
  session().select(model_->row_at(index).target);
  if (session().selection().fault != index.row()) show_details(shown()->faults[index.row()]);
}

bool FaultsView::could_check() const {
  return shown()->coverage.method != "reference" && !shown()->reader.info("model").empty();
}

void FaultsView::capture_changed() {
  sites_ = std::make_shared<PassSites>(shown()->reader);
  std::vector<Row> rows;
  const auto has_scope = [](const ListedFault& listed) { return !listed.scope.empty(); };
  const bool shows_scope = !shown()->has_tensors() && std::ranges::any_of(shown()->faults, has_scope);
  qsizetype longest_kind = 3;
  qsizetype longest_place = 8;
  bool has_counts = false;
  for (const ListedFault& listed : shown()->faults) {
    rows.push_back(row_of(*shown(), listed, shows_scope));
    longest_place = std::max(longest_place, rows.back().cells[2].text.size());
    has_counts |= listed.fault.count > 0;
    longest_kind = std::max(longest_kind, kind_of(listed).size());
  }
  const int digits = int(QString::number(shown()->timing.whole.passes).size()) + 1;
  std::vector<Column> columns{
      {"#", std::max(digits, 3), true}, {"Kind", int(std::min<qsizetype>(longest_kind, 16)) + 3}, {"Where"}};
  if (shows_scope) {
    columns.back().width = int(std::min<qsizetype>(longest_place, 20)) - 1;
    columns.push_back({.title = "Scope", .spare = 1});
  }
  if (has_counts) columns.push_back({.title = "Count", .width = 5, .numeric = true, .spare = 2});
  change_columns(table_, model_, columns);
  model_->set_rows(std::move(rows));
  if (shown()->faults.empty()) return show_no_fault();
  check_->setVisible(could_check());
  emulate_->setVisible(shown()->could_emulate() && !shown()->has_tensors());
  counts_->setToolTip(
      plain_tooltip((as_sentence(qs(shown()->coverage.shortfall)) + " " + qs(shown()->emulation)).trimmed()));
  body_->show_content();
}

void FaultsView::show_no_fault() {
  const Coverage& coverage = shown()->coverage;
  const QString left_out =
      coverage.left_out_passes > 0
          ? qs(counted(coverage.left_out_passes, "pass was", "passes were")) + " left out by --only or --passes. "
          : QString();
  if (!coverage.shortfall.empty()) {
    body_->show_reason(coverage.has_looked ? "No fault was found, but there may be some."
                                           : "This capture holds too little to be checked.",
                       (as_sentence(qs(coverage.shortfall)) + " " + qs(shown()->emulation)).trimmed());
  } else if (!shown()->emulation.empty()) {
    body_->show_reason("No NaN, infinity, race or overrun was found.", left_out + qs(shown()->emulation));
  } else if (coverage.method == "reference") {
    body_->show_reason("No faults: every group matches the reference.", "Errors shows by how much.");
  } else {
    body_->show_reason("No pass makes a NaN or an infinity.",
                       left_out + "Races, overruns and wrong but finite values were not looked for.");
  }
  if (shown()->has_program() && shown()->passes_with_values.empty() && !shown()->timing.steps.empty())
    body_->offer("Set up a recording with --buffers all", [this] { session().rerun({"--buffers", "all"}); });
  if (shown()->could_emulate() && !shown()->has_tensors()) body_->offer(kEmulate, [this] { session().emulate(); });
  if (could_check()) body_->offer("Set up a run with --check", [this] { session().rerun({"--check"}); });
}

void FaultsView::range_changed() {
  const std::vector<ListedFault>& faults = shown()->faults;
  std::vector<Severity> in_range;
  for (int row = 0; row < std::ssize(faults); ++row) {
    const bool is_shown = faults[row].place.launch == 0 || shown()->lies_in(faults[row].place, session().range());
    table_->setRowHidden(row, {}, !is_shown);
    if (is_shown) in_range.push_back(faults[row].fault.severity);
  }
  counts_->setText(describe_counts(in_range) + (session().range() ? " in the range" : "") +
                   (shown()->unlisted_faults == 0
                        ? ""
                        : QString("  ·  %1 later faults are not listed").arg(shown()->unlisted_faults)) +
                   (shown()->coverage.shortfall.empty() ? "" : "  ·  there may be more"));
}

// The selected fault, or else the selected pass's first, or else the one that was shown.
void FaultsView::selection_changed() {
  const std::vector<ListedFault>& faults = shown()->faults;
  if (faults.empty()) return;
  const Selection& selection = session().selection();
  QModelIndex index;
  if (selection.launch != 0)
    index = shown()->has_repeats() ? model_->find_launch(selection.launch) : model_->find_pass(selection.pass);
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
  details_->addWidget(make_prose(listed.headline, fault.severity == Severity::Fault ? "fault" : "strong"));
  add_actions(listed);
  auto* grid = new QGridLayout;
  grid->setColumnStretch(1, 1);
  grid->setHorizontalSpacing(12);
  grid->setVerticalSpacing(3);
  const auto add = [grid](const char* name, const std::string& text) {
    if (text.empty()) return;
    const int row = grid->rowCount();
    grid->addWidget(make_label(name, "muted"), row, 0, Qt::AlignTop);
    grid->addWidget(make_prose(text, ""), row, 1);
  };
  add("Why", fault.detail);
  const auto add_facts = [&] {
    for (const auto& [heading, text] : listed.facts) add(heading, text);
  };
  // A crash's are long, and repeat its place.
  const bool is_crash = listed.seen == ListedFault::Seen::Device;
  if (!is_crash) add_facts();
  add("Operands", format_operands(fault));
  add("Try", fault.advice);
  if (fault.node != 0) {
    const Node& node = reader.node(fault.node);
    add("Node", node.name + " (" + node.op + ")" + (node.source.empty() ? "" : ", " + node.source));
  } else {
    add("Scope", listed.scope);
    add(listed.is_backward ? "Forward" : "Source", listed.source);
    const std::optional<Pass> pass = shown()->record_of(fault.pass);
    if (const auto iteration = pass ? sites_->iteration_of(*pass) : std::nullopt)
      add("Iteration", std::to_string(*iteration));
  }
  add(shown()->has_tensors() ? "Tensor" : "Binding", fault.tensor);
  if (listed.place.launch != 0)
    add("Pass",
        (shown()->has_repeats() ? "" : std::to_string(fault.pass) + ", ") + reader.launch(listed.place.launch).name);
  if (is_crash) add_facts();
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
  using Seen = ListedFault::Seen;
  const Selection& place = listed.place;
  if (listed.seen == Seen::Values)
    add("Show values", "Go to the element in the Tensor view", [this, place] { session().show_element(place); });
  if (listed.seen == Seen::Emulation) {
    add("Step a thread", "Open the pass in the Debug view", [this, place] {
      session().select(place);
      session().reveal("Debug");
    });
  }
  if (listed.seen == Seen::Values ? shown()->has_stacks : !listed.source.empty()) {
    add("Show line", "Go to its line in the Source view",
        [this, fault = place.fault.value_or(0)] { session().show_line_of_fault(fault); });
  }
  if (listed.seen == Seen::Memory && shown()->has_allocations)
    add("Show memory", "What was live then", [this] { session().reveal("Memory"); });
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
