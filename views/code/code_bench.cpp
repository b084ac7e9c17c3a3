#include "views/code/code_bench.h"

#include <QLineEdit>
#include <QSplitter>
#include <QToolButton>
#include <QToolTip>
#include <QTreeView>

#include "capture/code/links.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using capture::Stage;

// The SASS where it has samples. Else the second that is held, or else the first that can be made and read as code.
const Stage& stage_for_right(const std::vector<Stage>& stages, bool has_stalls) {
  if (has_stalls) return stages.back();
  const auto held = std::find_if(stages.begin() + 1, stages.end(), [](const Stage& stage) { return stage.is_held; });
  if (held != stages.end()) return *held;
  const auto found = std::find_if(stages.begin() + 1, stages.end(), [](const Stage& stage) {
    return stage.name != "cubin" && stage.name != "dxil" && stage.name != "reflection";
  });
  return found != stages.end() ? *found : stages.back();
}

void append(std::vector<Row>& rows, std::vector<Row> more) { std::ranges::move(more, std::back_inserter(rows)); }

}  // namespace

BenchKernel read_kernel_file(const QString& path) {
  const auto unit = std::make_shared<const capture::CodeUnit>(capture::unit_of_file(path.toStdString()));
  return {.unit = unit, .stages = capture::stages_in(*unit), .description = path, .is_file = true};
}

CodeBench::CodeBench()
    : panes_{new CodePane("left"), new CodePane("right")},
      description_(new ElidedLabel({}, "muted")),
      search_(make_search_box("Find in code")),
      details_(new TableModel({{}}, this)),
      panel_(make_table(details_, details_->columns())) {
  auto* column = make_column(this);
  auto* parts = new QSplitter;
  column->addWidget(parts, 1);
  for (size_t side = 0; side < panes_.size(); ++side) {
    parts->addWidget(panes_[side]);
    panes_[side]->on_made = [this] { stage_changed(); };
    panes_[side]->on_line = [this, side] { link_lines(side); };
  }
  parts->addWidget(panel_);
  parts->setSizes({5000, 5000, 3600});
  panel_->setObjectName("code details");
  panel_->setTextElideMode(Qt::ElideRight);
  panel_->setIndentation(10);
  panel_->hide();
  connect(panel_, &QTreeView::clicked, this, [this](const QModelIndex& index) {
    const std::optional<double> line = details_->row_at(index).cells[0].number;
    if (line && pane_of_panel() != nullptr) pane_of_panel()->editor().go_to_line(static_cast<int>(*line));
  });

  bar_ = add_bar(column);
  bar_->addWidget(description_, 1);
  description_->setObjectName("resources");
  const std::array<QString, kPanels> titles = {"Statistics", "Instruction mix", "PTX needs", "Stalls"};
  for (size_t panel = 0; panel < kPanels; ++panel) {
    QToolButton* toggle = toggles_[panel] = new QToolButton;
    toggle->setText(titles[panel]);
    toggle->setObjectName(titles[panel]);
    toggle->setCheckable(true);
    bar_->addWidget(toggle);
    connect(toggle, &QToolButton::clicked, this, [this, toggle] {
      for (QToolButton* other : toggles_) other->setChecked(other == toggle && toggle->isChecked());
      fill_panel();
    });
  }
  bar_->addWidget(search_);
  search_->setFixedWidth(150);
  connect(search_, &QLineEdit::textEdited, this, [this] { find(true); });
  connect(search_, &QLineEdit::returnPressed, this, [this] { find(false); });
}

void CodeBench::add_control(QWidget* control) { bar_->insertWidget(bar_->indexOf(toggles_[0]), control); }

void CodeBench::reset() {
  for (CodePane* pane : panes_) pane->reset();
}

void CodeBench::show_kernel(BenchKernel kernel) {
  kernel_ = std::move(kernel);
  description_->setText(kernel_.description);
  const std::vector<Stage>& stages = kernel_.stages;
  for (size_t side = 0; side < panes_.size(); ++side) {
    const auto chosen = std::ranges::find(stages, panes_[side]->chosen_stage(), &Stage::name);
    const Stage& usual = side == 0 ? stages.front() : stage_for_right(stages, kernel_.unit->stalls != nullptr);
    panes_[side]->set_unit(kernel_.unit, stages, (chosen != stages.end() ? *chosen : usual).name,
                           chosen != stages.end() || kernel_.is_file);
  }
  arrange();
}

void CodeBench::resizeEvent(QResizeEvent* /*event*/) { arrange(); }

CodeBench::Panel CodeBench::open_panel() const {
  return static_cast<Panel>(std::ranges::find_if(toggles_, &QToolButton::isChecked) - toggles_.begin());
}

// Where three columns would be too narrow to read, the panel takes the place of the pane that it says less about.
void CodeBench::arrange() {
  constexpr int kLettersForThree = 150;
  const bool has_two = kernel_.stages.size() > 1;
  const bool is_tight =
      open_panel() != kPanels && has_two && width() < fontMetrics().horizontalAdvance('0') * kLettersForThree;
  const bool keeps_left = open_panel() >= kNeeds && pane_of_panel() == panes_[0];
  panes_[0]->setVisible(!is_tight || keeps_left);
  panes_[1]->setVisible(has_two && !(is_tight && keeps_left));
  panel_->setVisible(open_panel() != kPanels);
}

CodePane* CodeBench::ptx_pane() const {
  for (CodePane* pane : {panes_[1], panes_[0]}) {
    if (pane->made() != nullptr && !pane->made()->needs.kernels.empty()) return pane;
  }
  return nullptr;
}

CodePane* CodeBench::pane_of_panel() const {
  if (open_panel() != kStalls) return ptx_pane();
  for (CodePane* pane : panes_) {
    if (pane->made() != nullptr && pane->made()->result.listing.stage == "source") return pane;
  }
  return nullptr;
}

void CodeBench::stage_changed() {
  toggles_[kStalls]->setVisible((kernel_.unit && kernel_.unit->stalls) || toggles_[kStalls]->isChecked());
  toggles_[kNeeds]->setVisible(ptx_pane() != nullptr || toggles_[kNeeds]->isChecked());
  fill_panel();
  for (size_t side = 0; side < panes_.size(); ++side) {
    const MadeStage* here = panes_[side]->made();
    const MadeStage* there = panes_[1 - side]->made();
    std::vector<int> faulty;
    if (here != nullptr && there != nullptr && !here->result.failed) {
      for (const capture::Diagnostic& diagnostic : there->result.diagnostics) {
        if (diagnostic.is_error && diagnostic.stage == here->result.listing.stage) faulty.push_back(diagnostic.line);
      }
    }
    panes_[side]->editor().mark_lines({}, false);
    panes_[side]->editor().mark_errors(faulty, true);
  }
}

void CodeBench::fill_panel() {
  const Panel panel = open_panel();
  arrange();
  if (panel == kPanels) return;
  const std::array<std::vector<Column>, kPanels> columns = {
      {{{"Statistic"}, {"Value", 9, true}},
       {{"Instruction"}, {"Count", 9, true}},
       {{"Decided by"}, {"PTX", 4, true}, {"CUDA", 5, true}, {"sm", 6, true}},
       {{"Samples"}, {"Share", 9, true}}}};
  std::vector<Row> rows;
  for (const CodePane* pane : {panes_[1], panes_[0]}) {
    const MadeStage* made = pane->made();
    if (made == nullptr) continue;
    // The stages of one compilation share their statistics.
    if (panel == kStatistics && (rows.empty() || made->result.statistics != panes_[1]->made()->result.statistics))
      append(rows, statistics_rows(made->title, made->result.statistics));
    if (panel == kMix) append(rows, mix_rows(*made));
    if (panel == kNeeds && pane == ptx_pane()) rows = need_rows(made->needs);
  }
  if (panel == kStatistics) append(rows, statistics_rows("As it ran", kernel_.recorded));
  if (panel == kStalls && kernel_.unit->stalls) rows = stall_rows(*kernel_.unit->stalls);
  if (rows.empty()) {
    rows.push_back({std::vector<Cell>(columns[panel].size())});
    rows[0].cells[0] = {.text = "None for these stages", .muted = true};
  }
  change_columns(panel_, details_, columns[panel]);
  details_->set_rows(std::move(rows));
  panel_->expandAll();
}

void CodeBench::link_lines(size_t from) {
  active_side_ = from;
  const CodePane& here = *panes_[from];
  const CodePane& there = *panes_[1 - from];
  if (here.made() == nullptr) return;
  const int line = here.editor().current_line();
  here.editor().mark_lines({line}, false);
  if (there.made() != nullptr)
    there.editor().mark_lines(capture::linked_lines(*kernel_.unit, here.made()->result, line, there.made()->result),
                              true);
}

void CodeBench::find(bool stay) {
  const QString text = search_->text();
  const auto find_in = [&](const CodePane* pane) {
    return pane->isVisible() && pane->made() && pane->editor().find_next(text, stay);
  };
  if (text.isEmpty() || find_in(panes_[active_side_]) || find_in(panes_[1 - active_side_])) return QToolTip::hideText();
  QToolTip::showText(search_->mapToGlobal(search_->rect().bottomLeft()), "No match", search_);
}

}  // namespace wg
