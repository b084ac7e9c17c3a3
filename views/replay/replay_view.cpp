#include "views/replay/replay_view.h"

#include <QApplication>
#include <QClipboard>
#include <QFileDialog>
#include <QHeaderView>
#include <QLineEdit>
#include <QRegularExpression>
#include <QSplitter>
#include <QTreeView>

#include "engine/base/error.h"
#include "views/code/code_editor.h"
#include "views/common/widgets.h"
#include "views/replay/result_rows.h"

namespace wg {

ReplayView::ReplayView(Session& shared, const QString& program)
    : View(shared, "Replay"),
      program_(program),
      editor_(new CodeEditor),
      grid_(new QLineEdit),
      status_(new ElidedLabel({}, "muted")),
      lines_(new TableModel({{"Kind", 12}, {"Result"}}, this)),
      table_(make_table(lines_, lines_->columns())),
      child_(program),
      jobs_([this](const QString& message) { body_->show_reason(as_sentence(message)); }) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(run_ = make_link({}, [this] { running() ? stop() : run(); }));
  run_->setObjectName("replay");
  bar->addWidget(make_label("Grid", "muted"));
  bar->addWidget(grid_);
  grid_->setObjectName("replay grid");
  grid_->setFixedWidth(90);
  grid_->setToolTip("The edit's count of workgroups, as in 64 or 8x8x1");
  connect(grid_, &QLineEdit::returnPressed, this, [this] { run(); });
  bar->addWidget(status_, 1);
  bar->addWidget(values_ = make_link("Show values", [this] { run(true); }));
  values_->setToolTip("Replay, and open the two kernels' tensors and their difference in a new window");
  bar->addWidget(revert_ = make_link("Revert", [this] {
                   // As an edit, so that it can be undone.
                   editor_->selectAll();
                   editor_->insertPlainText(edit_.original);
                   editor_->moveCursor(QTextCursor::Start);
                 }));
  revert_->setObjectName("revert");
  bar->addWidget(make_link("Copy command", [this] {
    if (!keep_edit(false)) return;
    // Only a changed kernel has a file that lasts.
    QApplication::clipboard()->setText(shell_line(QStringList("warpglass") + arguments(edit_.text != edit_.original)));
  }));
  bar->addWidget(make_tool_button("save", "Save the edit as…", [this] { save_as(); }));
  QLineEdit* search = make_search_box("Find in code");
  bar->addWidget(search);
  search->setMinimumWidth(90);
  search->setMaximumWidth(150);
  connect(search, &QLineEdit::textEdited, this, [this](const QString& text) { editor_->find_next(text, true); });
  connect(search, &QLineEdit::returnPressed, this, [this, search] { editor_->find_next(search->text(), false); });

  auto* panes = new QSplitter(Qt::Vertical);
  column->addWidget(panes, 1);
  panes->addWidget(editor_);
  panes->addWidget(table_);
  panes->setChildrenCollapsible(false);
  editor_->setObjectName("edit");
  editor_->setReadOnly(false);
  connect(editor_, &QPlainTextEdit::textChanged, this, [this] { show_state(); });
  table_->setObjectName("replay results");
  table_->setTextElideMode(Qt::ElideRight);
  table_->header()->hide();
  table_->hide();
  connect(table_, &QTreeView::clicked, this, [this](const QModelIndex& index) {
    const auto line = static_cast<int>(lines_->row_at(index).cells[0].number.value_or(0));
    if (line == 0) return;
    editor_->go_to_line(line);
    editor_->setFocus();
  });
  make_column(this)->addWidget(body_ = new ContentOrReason(content));
}

ReplayView::~ReplayView() {
  on_state = [] {};
  disconnect(editor_, nullptr, this, nullptr);
  keep_edit(false);
}

void ReplayView::showEvent(QShowEvent* event) {
  View::showEvent(event);
  takes_focus_ = !editor_->isVisible();
  if (!takes_focus_) editor_->setFocus();
  on_state();
}

void ReplayView::hideEvent(QHideEvent* /*event*/) {
  keep_edit(false);
  on_state();
}

bool ReplayView::keep_edit(bool even_unchanged) {
  if (edit_.stage.isEmpty()) return false;
  edit_.text = editor_->toPlainText();
  try {
    edit_.save(even_unchanged || running());
  } catch (const Error& error) {
    show_lines({problem_row(error.what())});
    return false;
  }
  return true;
}

void ReplayView::selection_changed() {
  const Selection& selection = session().selection();
  const Id kernel = selection.launch == 0 ? 0 : shown()->reader.launch(selection.launch).kernel;
  if (std::exchange(pass_, selection.pass) == selection.pass && kernel == kernel_ && kernel != 0) return;
  if (running()) stop();
  show_lines({});
  if (kernel != 0)
    grid_->setPlaceholderText(format_extent(shown()->reader.launch(selection.launch).grid).replace("×", "x"));
  if (std::exchange(kernel_, kernel) == kernel && kernel != 0) return;
  keep_edit(false);
  grid_->clear();
  edit_ = {};
  jobs_.cancel();
  show_state();
  if (kernel == 0) return body_->show_reason("This capture has no passes.", "Summary says why.");
  body_->show_reason({});
  jobs_.start(
      [capture = shown(), kernel](const Progress& progress) { return load_edit(capture->reader, kernel, progress); },
      [this](Edit edit) { show_edit(std::move(edit)); });
}

void ReplayView::show_edit(Edit edit) {
  edit_ = std::move(edit);
  if (edit_.stage.isEmpty()) {
    return body_->show_reason("This kernel has no source to edit.",
                              "A recorded CUDA kernel needs its PTX, or a source that was compiled with -lineinfo.");
  }
  editor_->set_code(edit_.stage, edit_.text);
  body_->show_content();
  // The kernel itself comes after its library.
  if (editor_->find(QRegularExpression(R"(\bvoid main\(|__global__|@compute|\.entry\b)")))
    editor_->go_to_line(editor_->current_line());
  if (isVisible() && std::exchange(takes_focus_, false)) editor_->setFocus();
  show_state();
}

QStringList ReplayView::arguments(bool with_source) const {
  QStringList words{"replay", QFileInfo(qs(shown()->reader.path())).absoluteFilePath(), "--pass",
                    QString::number(pass_)};
  if (with_source) words << "--source" << edit_.path;
  if (const QString grid = grid_->text().remove(' ').replace("×", "x"); !grid.isEmpty()) words << "--grid=" + grid;
  return words;
}

void ReplayView::run(bool opens_values) {
  if (!can_run() || !keep_edit(true)) return;
  QStringList words = arguments(true) << "--json"
                                      << "--progress"
                                      << "lines";
  const QString output = opens_values ? results_.filePath(QString("replay %1.wgcap").arg(++result_count_)) : QString();
  if (opens_values) words << "--output" << output;
  editor_->mark_errors({}, false);
  child_.start(words, {.finished =
                           [this, output, pass = pass_](const Child::Result& result) {
                             if (pass == pass_) show_result(result);
                             show_state();
                             if (QFile::exists(output)) QProcess::startDetached(program_, {"view", output});
                           },
                       .progress = [this](const QString& stage, qint64, qint64) { status_->setText(stage + "…"); }});
  show_state();
}

void ReplayView::show_result(const Child::Result& result) {
  std::vector<Row> rows = result_rows(result);
  std::vector<int> faulty_lines;
  for (const Row& row : rows) {
    const Cell& kind = row.cells[0];
    if (kind.alarming && kind.number.value_or(0) > 0) faulty_lines.push_back(static_cast<int>(*kind.number));
  }
  show_lines(std::move(rows));
  editor_->mark_errors(faulty_lines, true);
}

void ReplayView::show_lines(std::vector<Row> rows) {
  constexpr int kMostShown = 5;
  const int count = std::min(static_cast<int>(rows.size()), kMostShown);
  lines_->set_rows(std::move(rows));
  table_->setVisible(count > 0);
  const int height = count * table_->sizeHintForRow(0) + 6;
  table_->setMinimumHeight(std::clamp(table_->sizeHintForRow(0), 0, std::max(height, 0)));
  auto* panes = static_cast<QSplitter*>(table_->parentWidget());
  panes->setSizes({panes->height() - height, height});
}

void ReplayView::show_state() {
  const bool is_edited = !edit_.stage.isEmpty() && editor_->toPlainText() != edit_.original;
  run_->setText(running() ? "Stop  (Shift+F5)" : "Replay  (F5)");
  revert_->setVisible(is_edited);
  values_->setEnabled(can_run());
  status_->setText(running() ? "Starting…"
                             : (is_edited ? "Edited" : (edit_.is_decompiled ? "Decompiled from SPIR-V" : "")));
  on_state();
}

void ReplayView::save_as() {
  const QString path = QFileDialog::getSaveFileName(this, "Save the edit", "kernel." + QFileInfo(edit_.path).suffix());
  try {
    if (!path.isEmpty()) write_file(path.toStdString(), as_bytes(editor_->toPlainText().toStdString()));
  } catch (const Error& error) {
    show_lines({problem_row(error.what())});
  }
}

}  // namespace wg
