// Editing a kernel in the window, and replaying it with F5.
#include <gmock/gmock.h>

#include <QPlainTextEdit>
#include <QProcess>
#include <QTextBlock>

#include "resources/samples/model_writer.h"
#include "tests/app/desktop/window.h"
#include "views/replay/replay_view.h"

namespace wg {
namespace {

using testing::ElementsAre;

class Editing : public Window {
 protected:
  void SetUp() override {
    qputenv("XDG_DATA_HOME", (folder / "data").c_str());
    ModelWriter model;
    const std::string x = model.input("x", DType::F32, {100});
    model.output(model.node("first", "Neg", {x}));
    model.output(model.node("second", "Abs", {x}));
    model.save(folder / "model.onnx");
    ASSERT_EQ(QProcess::execute(WG_PROGRAM, {"run", qs(folder / "model.onnx"), "-o", qs(folder / "a.wgcap"), "--device",
                                             "vulkan", "--runs", "1"}),
              0);
    window.open(qs(folder / "a.wgcap"));
    settle();
    click_tab("Code");
    click_link("Code", "Edit");
  }

  QPlainTextEdit* editor() { return named<QPlainTextEdit>(window, "edit"); }

  // Returns its line.
  int type_at_start_of_main(const QString& text) {
    editor()->moveCursor(QTextCursor::Start);
    EXPECT_TRUE(editor()->find("void main() {"));
    QTest::keyClick(editor(), Qt::Key_End);
    QTest::keyClicks(editor(), text);
    return editor()->textCursor().blockNumber() + 1;
  }

  std::vector<std::string> replay() {
    press(Qt::Key_F5);
    EXPECT_TRUE(eventually([&] { return !static_cast<ReplayView*>(named(window, "Replay"))->running(); }));
    const QAbstractItemModel* rows = named<QTreeView>(window, "replay results")->model();
    std::vector<std::string> kinds(rows->rowCount());
    for (int row = 0; row < rows->rowCount(); ++row) kinds[row] = rows->index(row, 0).data().toString().toStdString();
    return kinds;
  }
};

TEST_F(Editing, ShowsTheComparisonOrTheErrorAtItsLine) {
  EXPECT_THAT(replay(), ElementsAre("time", "values"));
  type_at_start_of_main(" if (gl_LocalInvocationID.x == 3) return;");
  EXPECT_THAT(replay(), ElementsAre("unwritten", "", "time"));
  const int line = type_at_start_of_main(" nonsense;");
  EXPECT_EQ(replay().at(0), "line " + std::to_string(line));
  for (int themes = 0; themes < 2; ++themes) {
    const QBrush before = editor()->extraSelections().value(0).format.background();
    press(Qt::Key_D, Qt::ControlModifier | Qt::ShiftModifier);
    ASSERT_EQ(editor()->extraSelections().size(), 1);
    EXPECT_EQ(editor()->extraSelections().at(0).cursor.blockNumber() + 1, line);
    EXPECT_NE(editor()->extraSelections().at(0).format.background(), before);
  }
}

TEST_F(Editing, ASavedReplayOpensOnItsValues) {
  const QString saved = qs(folder / "replay.wgcap");
  ASSERT_EQ(QProcess::execute(WG_PROGRAM, {"replay", qs(folder / "a.wgcap"), "--pass",
                                           QString::number(window.session().selection().pass), "--output", saved}),
            0);
  window.open(saved);
  settle();
  EXPECT_TRUE(named(window, "Tensor")->isVisible());
}

TEST_F(Editing, AnEditThatIsUndoneIsNoLongerReplayed) {
  EXPECT_TRUE(editor()->hasFocus());
  type_at_start_of_main("return;");
  EXPECT_EQ(replay().at(0), "unwritten");
  press(Qt::Key_Z, Qt::ControlModifier);
  EXPECT_THAT(replay(), ElementsAre("time", "values"));

  QTest::keyClicks(editor(), "\r\tx\ry");
  EXPECT_TRUE(editor()->toPlainText().contains("void main() {\n  x\n  y\n"));
}

TEST_F(Editing, AnEditOutlastsTheSelectionAndTheCaptureUntilItIsReverted) {
  const QString original = editor()->toPlainText();
  const Selection first = window.session().selection();
  type_at_start_of_main(" // mine");
  const bool goes_on = window.session().can_step(1);
  press(Qt::Key_F10, goes_on ? Qt::NoModifier : Qt::ShiftModifier);
  EXPECT_FALSE(editor()->toPlainText().contains("// mine"));
  click_tab("Summary");
  window.open(qs(folder / "a.wgcap"));
  settle();
  press(Qt::Key_E, Qt::ControlModifier);
  ASSERT_EQ(window.session().selection(), first);
  EXPECT_TRUE(editor()->toPlainText().contains("// mine"));
  click(named(window, "revert"));
  EXPECT_EQ(editor()->toPlainText(), original);
}

}  // namespace
}  // namespace wg
