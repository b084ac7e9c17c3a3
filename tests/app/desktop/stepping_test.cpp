// The Debug view, driven by clicks and keys.
#include <gmock/gmock.h>

#include <QLineEdit>

#include "tests/app/desktop/window.h"
#include "tests/support/debugged_example.h"
#include "views/code/code_editor.h"

namespace wg {
namespace {

using testing::HasSubstr;

class Stepping : public Window {
 protected:
  void debug_element(int element) {
    capture::write_debugged_example(folder / "a.wgcap");
    window.open(qs(folder / "a.wgcap"));
    settle();
    click_tab("Tensor");
    const int columns = named<QTableView>(window, "values")->model()->columnCount();
    read_cell(element / columns, element % columns);
    click_link("Tensor", "Debug this element");
  }

  CodeEditor* editor() { return static_cast<CodeEditor*>(named(window, "debugged code")); }
  std::string thread() { return named<QLineEdit>(window, "thread")->text().toStdString(); }

  QModelIndex find_row(const char* table, const QString& start) {
    const QAbstractItemModel* model = named<QTreeView>(window, table)->model();
    return model->match(model->index(0, 0), Qt::DisplayRole, start).value(0);
  }
  std::string value_of(const QString& variable) {
    return find_row("variables", variable).siblingAtColumn(1).data().toString().toStdString();
  }
  void activate(const QString& row_start) {
    auto* table = named<QTreeView>(window, "step");
    click_cell(table, find_row("step", row_start).row(), 0);
    QTest::keyClick(table, Qt::Key_Return);
    settle();
  }
};

TEST_F(Stepping, OpensAtTheStoreAndRunsBackToABreakpoint) {
  debug_element(1);
  EXPECT_EQ(thread(), "1,0,0");
  EXPECT_EQ(editor()->current_line(), 17);
  EXPECT_EQ(value_of("sum"), "27");
  EXPECT_THAT(named<QLabel>(window, "remark")->text().toStdString(), HasSubstr("agrees with the device"));

  editor()->go_to_line(16);
  press(Qt::Key_F9);
  for (const char* sum : {"18", "9", "0"}) {
    press(Qt::Key_F4, Qt::ShiftModifier);
    EXPECT_EQ(value_of("sum"), sum);
  }
  const QModelIndex own = find_row("variables", "own");
  EXPECT_EQ(own.model()->index(3, 1, own).data().toString(), "4");
}

TEST_F(Stepping, StepsOverIntoAndOutOfACall) {
  debug_element(1);
  editor()->go_to_line(11);
  press(Qt::Key_F9);
  press(Qt::Key_F4, Qt::ShiftModifier);
  press(Qt::Key_F6);
  ASSERT_EQ(editor()->current_line(), 12);
  press(Qt::Key_F7);
  EXPECT_THAT(named<QLabel>(window, "place")->text().toStdString(), HasSubstr("in square"));
  press(Qt::Key_F7, Qt::ShiftModifier);
  EXPECT_EQ(editor()->current_line(), 12);
  press(Qt::Key_F6, Qt::ShiftModifier);
  EXPECT_EQ(editor()->current_line(), 7);
}

TEST_F(Stepping, AValueLeadsToTheThreadThatWroteItAndToTheInput) {
  debug_element(4);
  press(Qt::Key_F4, Qt::ShiftModifier);
  press(Qt::Key_F4, Qt::ControlModifier);
  EXPECT_EQ(editor()->current_line(), 17);
  activate("    sum");
  EXPECT_EQ(editor()->current_line(), 16);
  activate("OpLoad tile[3]");
  EXPECT_EQ(thread(), "7,0,0");
  EXPECT_EQ(editor()->current_line(), 12);

  editor()->go_to_line(11);
  press(Qt::Key_F9);
  press(Qt::Key_F4, Qt::ShiftModifier);
  activate("OpLoad src[7]");
  EXPECT_EQ(window.session().selection().slot, 0);
  EXPECT_EQ(window.session().selection().element, 7);
}

}  // namespace
}  // namespace wg
