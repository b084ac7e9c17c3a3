#include "views/code/code_view.h"

#include <QComboBox>
#include <QFileDialog>
#include <QLineEdit>
#include <QScrollBar>
#include <QSplitter>
#include <QToolButton>
#include <QToolTip>
#include <QTreeView>

#include "engine/base/text.h"
#include "views/code/code_editor.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using capture::Listing;

std::vector<Row> mix_rows(const Listing& listing) {
  std::vector<Row> rows;
  for (const auto& [name, count] : listing.instruction_mix) {
    rows.push_back({{{qs(name)},
                     {.text = QString::number(count),
                      .number = count,
                      .bar = double(count) / double(listing.instruction_mix.front().count)}}});
  }
  return rows;
}

std::vector<Row> statistics_rows(const capture::Kernel& kernel) {
  std::vector<Row> rows;
  for (const auto& [name, value] : kernel.properties)
    rows.push_back({{{qs(name).replace('_', ' ')}, {QString::number(value)}}});
  return rows;
}

QString extension_of(const QString& stage) {
  if (stage == "cuda" || stage == "spirv") return stage == "cuda" ? "cu" : "spv";
  return QStringList{"glsl", "hlsl", "ptx", "cubin"}.contains(stage) ? stage : "txt";
}

// 0 where unknown.
int source_line(const Listing& listing, int line) {
  if (capture::is_source_stage(listing.stage)) return line;
  return line <= std::ssize(listing.source_lines) ? listing.source_lines[line - 1] : 0;
}

}  // namespace

CodeView::CodeView(Session& shared)
    : View(shared, "Code"),
      mix_(new TableModel({{"Instruction"}, {"Count", 11, true}}, this)),
      statistics_(new TableModel({{"Statistic"}, {"Value", 11, true}}, this)),
      jobs_([this](const QString& message) { body_->show_reason(message); }),
      save_jobs_([this](const QString& message) { show_note(as_sentence(message)); }) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  auto* halves = new QSplitter;
  column->addWidget(halves, 1);
  add_bar(column)->addWidget(resources_ = new ElidedLabel({}, "muted"), 1);
  resources_->setObjectName("resources");
  for (size_t side = 0; side < panes_.size(); ++side) {
    Pane& pane = panes_[side];
    bar->addWidget(pane.stage = new QComboBox);
    pane.stage->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    pane.stage->setToolTip(side == 0 ? "The stage on the left" : "The stage on the right");
    bar->addWidget(pane.save = make_tool_button("save", "Save this stage…", [this, side] { save(side); }));
    pane.save->setObjectName(side == 0 ? "save left" : "save right");
    halves->addWidget(pane.editor = new CodeEditor);
    connect(pane.stage, &QComboBox::activated, this, [this, side] { show_stage(side); });
    connect(pane.editor, &QPlainTextEdit::cursorPositionChanged, this, [this, side] { link_lines(side); });
  }
  bar->addStretch();
  const auto add_panel = [&](const QString& title, TableModel* model) {
    QTreeView* table = make_table(model, model->columns());
    table->setTextElideMode(Qt::ElideRight);
    halves->addWidget(table);
    auto* toggle = new QToolButton;
    toggle->setText(title);
    toggle->setObjectName(title);
    toggle->setCheckable(true);
    connect(toggle, &QToolButton::toggled, table, &QWidget::setVisible);
    bar->addWidget(toggle);
    return toggle;
  };
  shows_statistics_ = add_panel("Statistics", statistics_);
  add_panel("Instruction mix", mix_);
  halves->setSizes({5000, 4000, 3000, 3000});
  for (const int panel : {2, 3}) halves->widget(panel)->hide();
  bar->addWidget(search_ = make_search_box("Find in code"));
  search_->setFixedWidth(170);
  connect(search_, &QLineEdit::textEdited, this, [this] { find(true); });
  connect(search_, &QLineEdit::returnPressed, this, [this] { find(false); });
  make_column(this)->addWidget(body_ = new ContentOrReason(content));
}

void CodeView::capture_changed() {
  kernel_ = 0;
  listings_.clear();
  for (const Pane& pane : panes_) pane.stage->clear();
  body_->show_reason({});
}

void CodeView::selection_changed() {
  if (session().selection().launch == 0) {
    jobs_.cancel();
    return body_->show_reason("This capture has no passes.", "Summary says why.");
  }
  const Id kernel = shown()->reader.launch(session().selection().launch).kernel;
  if (std::exchange(kernel_, kernel) == kernel) return;
  std::vector<std::string> parts = capture::describe_resources(shown()->reader.kernel(kernel));
  parts.insert(parts.begin(),
               capture::short_kernel_name(shown()->reader, shown()->reader.launch(session().selection().launch)));
  resources_->setText(qs(join(parts, "  ·  ")));
  statistics_->set_rows(statistics_rows(shown()->reader.kernel(kernel)));
  shows_statistics_->setVisible(statistics_->rowCount() > 0 || shows_statistics_->isChecked());
  jobs_.start(
      [capture = shown(), kernel](const Progress&) {
        std::vector<Listing> listings;
        for (const capture::Code& code : capture::stages_of(capture->reader, kernel))
          listings.push_back(capture::make_listing(code));
        return listings;
      },
      [this](std::vector<Listing> listings) { show_listings(std::move(listings)); });
}

void CodeView::show_listings(std::vector<Listing> listings) {
  listings_ = std::move(listings);
  if (listings_.empty()) {
    body_->show_reason("The capture holds no code for this kernel.");
    if (shown()->is_recording() && shown()->reader.kernel(kernel_).api == "cuda")
      body_->offer("Set up a recording with --code", [this] { session().rerun({"--code"}); });
    return;
  }
  for (size_t side = 0; side < panes_.size(); ++side) {
    QComboBox* box = panes_[side].stage;
    // The right side had no choice where there was one stage.
    const QString chosen = box->count() > 1 ? box->currentText() : QString();
    box->clear();
    for (const Listing& listing : listings_) box->addItem(qs(listing.stage));
    const int kept = box->findText(chosen);
    box->setCurrentIndex(kept >= 0 ? kept : std::min(static_cast<int>(side), box->count() - 1));
  }
  show_stage(0);
  show_stage(1);
  panes_[1].stage->setVisible(listings_.size() > 1);
  panes_[1].save->setVisible(listings_.size() > 1);
  panes_[1].editor->setVisible(listings_.size() > 1);
  body_->show_content();
}

void CodeView::show_stage(size_t side) {
  const Listing& listing = listings_[panes_[side].stage->currentIndex()];
  const QSignalBlocker quiet(panes_[side].editor);
  panes_[side].editor->set_code(qs(listing.stage), qs(listing.text));
  // A listing that links to the source opens at its first instruction, past the declarations.
  const auto first = std::ranges::find_if(listing.source_lines, [](int line) { return line != 0; });
  if (first != listing.source_lines.end())
    panes_[side].editor->verticalScrollBar()->setValue(static_cast<int>(first - listing.source_lines.begin()));
  const Listing& right = listings_[panes_[1].stage->currentIndex()];
  mix_->set_rows(mix_rows(right.instruction_mix.empty() ? listings_[panes_[0].stage->currentIndex()] : right));
}

void CodeView::link_lines(size_t from) {
  if (listings_.empty()) return;
  active_side_ = from;
  const Pane& here = panes_[from];
  const Pane& there = panes_[1 - from];
  const int wanted = source_line(listings_[here.stage->currentIndex()], here.editor->current_line());
  std::vector<int> lines;
  for (int line = 1; wanted != 0 && line <= there.editor->blockCount(); ++line) {
    if (source_line(listings_[there.stage->currentIndex()], line) == wanted) lines.push_back(line);
  }
  here.editor->mark_lines({here.editor->current_line()}, false);
  there.editor->mark_lines(lines, true);
}

// The stage as the compiler made it, so that other tools can take it.
void CodeView::save(size_t side) {
  const int index = panes_[side].stage->currentIndex();
  const QString stage = panes_[side].stage->currentText();
  const QString path = QFileDialog::getSaveFileName(this, "Save code", "kernel." + extension_of(stage));
  if (path.isEmpty()) return;
  save_jobs_.start(
      [capture = shown(), kernel = kernel_, index, path](const Progress&) {
        write_file(path.toStdString(), as_bytes(capture::stages_of(capture->reader, kernel).at(index).content));
        return "Saved " + path;
      },
      [this](const QString& message) { show_note(message); });
}

void CodeView::show_note(const QString& text) {
  QToolTip::showText(panes_[0].save->mapToGlobal(panes_[0].save->rect().bottomLeft()), plain_tooltip(text), this);
}

void CodeView::find(bool stay) {
  const QString text = search_->text();
  if (text.isEmpty() || panes_[active_side_].editor->find_next(text, stay) ||
      panes_[1 - active_side_].editor->find_next(text, stay)) {
    return QToolTip::hideText();
  }
  QToolTip::showText(search_->mapToGlobal(search_->rect().bottomLeft()), "No match", search_);
}

}  // namespace wg
