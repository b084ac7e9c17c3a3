// The Debug view's widgets and keys.
#include <QAction>
#include <QComboBox>
#include <QLineEdit>
#include <QSplitter>
#include <QToolButton>
#include <QTreeView>

#include "views/code/code_editor.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/debug/debug_view.h"

namespace wg {

using debugger::Move;

void DebugView::make_controls(QHBoxLayout* bar) {
  bar->addWidget(make_label("Thread", "muted"));
  bar->addWidget(thread_box_ = new QLineEdit);
  thread_box_->setObjectName("thread");
  thread_box_->setToolTip("X,Y,Z in the whole grid");
  thread_box_->setFixedWidth(fontMetrics().horizontalAdvance("0000000,000,0") + 12);
  connect(thread_box_, &QLineEdit::returnPressed, this, &DebugView::take_typed_thread);
  bar->addWidget(level_ = new QComboBox);
  level_->setObjectName("level");
  level_->addItems({"Source", "Assembly"});

  // A key works only while its button is on screen.
  const auto add = [&](const QString& text, std::string_view icon_name, const char* keys) {
    auto* button = new QToolButton;
    auto* action = new QAction(icon(icon_name), text, button);
    action->setObjectName(text);
    action->setShortcut(QKeySequence(keys));
    action->setToolTip(QString("%1  (%2)").arg(text, keys));
    button->setDefaultAction(action);
    bar->addWidget(button);
    return action;
  };
  const auto add_move = [&](const QString& text, std::string_view icon_name, const char* keys, Move how,
                            int direction) {
    connect(add(text, icon_name, keys), &QAction::triggered, this, [=, this] { move(how, direction); });
  };
  add_move("Run back to a breakpoint", "previous", "Shift+F4", Move::ToBreakpoint, -1);
  add_move("Step back", "step_back", "Shift+F6", Move::Into, -1);
  add_move("Step over", "step_over", "F6", Move::Over, 1);
  add_move("Step in", "step_in", "F7", Move::Into, 1);
  add_move("Step out", "step_out", "Shift+F7", Move::Out, 1);
  add_move("Run to a breakpoint", "next", "F4", Move::ToBreakpoint, 1);
  connect(add("Set or clear a breakpoint", "record", "F9"), &QAction::triggered, this, &DebugView::toggle_breakpoint);
  first_nan_ = add("First NaN", "warning", "Ctrl+F4");
  first_nan_->setIcon(icon("warning", &Theme::fault));
  static_cast<QToolButton*>(first_nan_->parent())->setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
  bar->addStretch();
}

QWidget* DebugView::make_content() {
  auto* content = new QWidget;
  auto* column = make_column(content);
  make_controls(add_bar(column));

  variables_table_ = make_table(variables_ = new TableModel(variable_columns(), this), variable_columns());
  variables_table_->setObjectName("variables");
  variables_table_->setRootIsDecorated(true);
  variables_table_->setTextElideMode(Qt::ElideMiddle);
  connect(variables_table_, &QTreeView::expanded, this,
          [this](const QModelIndex& index) { expanded_.insert(index.data().toString()); });
  connect(variables_table_, &QTreeView::collapsed, this,
          [this](const QModelIndex& index) { expanded_.erase(index.data().toString()); });
  QTreeView* step_table = make_table(step_ = new TableModel(step_columns(), this), step_columns());
  step_table->setObjectName("step");
  step_table->setTextElideMode(Qt::ElideMiddle);
  connect(step_table, &QTreeView::activated, this, [this](const QModelIndex& index) {
    if (thread_) follow(ValueLink(links_.at(index.row())));
  });

  auto* tables = new QSplitter(Qt::Vertical);
  tables->addWidget(variables_table_);
  tables->addWidget(step_table);
  auto* panes = new QSplitter;
  panes->addWidget(editor_ = new CodeEditor);
  editor_->setObjectName("debugged code");
  panes->addWidget(tables);
  panes->setSizes({5000, 5000});
  column->addWidget(panes, 1);
  QVBoxLayout* footer = make_column(nullptr, 2);
  footer->setContentsMargins(8, 2, 8, 2);
  footer->addWidget(place_ = new ElidedLabel);
  footer->addWidget(remark_ = new ElidedLabel({}, "muted"));
  column->addLayout(footer);
  place_->setObjectName("place");
  remark_->setObjectName("remark");
  return content;
}

}  // namespace wg
