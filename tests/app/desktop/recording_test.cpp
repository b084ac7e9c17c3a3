#include <gmock/gmock.h>

#include <QComboBox>
#include <QLineEdit>
#include <QPlainTextEdit>

#include "tests/app/desktop/window.h"
#include "tests/capture/analysis/recording_example.h"

namespace wg {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class RecordingWindow : public Window {
 protected:
  void open_example() {
    capture::write_recording_example(folder / "r.wgcap");
    window.open(qs(folder / "r.wgcap"));
    settle();
  }

  void set_up_script(const QString& script) {
    click(named(window, "Record a program…"));
    named<QLineEdit>(window, "program")->setText("sh -c");
    named<QLineEdit>(window, "program arguments")->setText("'" + script + "'");
    named<QLineEdit>(window, "working folder")->setText(qs(folder.path()));
  }

  void wait_for_the_end() {
    ASSERT_TRUE(eventually([&] { return named<QPushButton>(window, "run")->isEnabled(); }));
    settle();
  }

  std::string text_of(const char* name) { return named<QPlainTextEdit>(window, name)->toPlainText().toStdString(); }
  std::string label(const char* name) { return named<QLabel>(window, name)->text().toStdString(); }
  Id selected_pass() const { return window.session().selection().pass; }

  static std::string row_of(const QTreeView* table, int row) {
    QStringList cells;
    for (int column = 0; column < table->model()->columnCount(); ++column)
      cells << table->model()->index(row, column).data().toString();
    return cells.join('|').toStdString();
  }
};

TEST_F(RecordingWindow, RunsAProgramShowsItsOutputAndRunsItAgain) {
  set_up_script("echo out; echo err >&2; echo x >> runs; exit 5");
  named<QAbstractButton>(window, "--code")->setChecked(true);
  EXPECT_THAT(text_of("command"), AllOf(HasSubstr("cd " + folder.path() + " && warpglass record -o "),
                                        HasSubstr("sh.wgcap --code -- sh -c 'echo out;")));
  press(Qt::Key_F5);
  wait_for_the_end();
  EXPECT_THAT(text_of("log"), AllOf(testing::StartsWith("out\nerr\n"), Not(HasSubstr("progress"))));
  EXPECT_THAT(label("status"), HasSubstr("status 5"));
  EXPECT_TRUE(named(window, "log")->isVisible());
  ASSERT_NE(window.session().capture(), nullptr);
  EXPECT_EQ(window.session().capture()->reader.info("exit_status"), "5");

  press(Qt::Key_F5);
  wait_for_the_end();
  EXPECT_EQ(as_text(map_file(folder / "runs").span), "x\nx\n");
  EXPECT_THAT(window.session().capture()->reader.path(), testing::EndsWith("sh-2.wgcap"));
}

TEST_F(RecordingWindow, ACaptureIsNamedAfterTheScript) {
  click(named(window, "Record a program…"));
  QTest::keyClicks(named(window, "program"), "python -u project/train.py --epochs 2");
  EXPECT_THAT(text_of("command"), HasSubstr("/train.wgcap"));
}

TEST_F(RecordingWindow, StopEndsTheProgramAndOpensWhatWasRecorded) {
  set_up_script("echo ready; exec sleep 600");
  press(Qt::Key_F5);
  ASSERT_TRUE(eventually([&] { return text_of("log").starts_with("ready"); }));
  click(named<QPushButton>(window, "stop"));
  wait_for_the_end();
  EXPECT_EQ(label("status"), "Stopped.");
  ASSERT_NE(window.session().capture(), nullptr);
  EXPECT_FALSE(window.session().capture()->reader.complete());
}

TEST_F(RecordingWindow, AButtonAsksForTheNextIterations) {
  set_up_script("echo ready; exec sleep 600");
  named<QLineEdit>(window, "--on-signal")->setText("3");
  EXPECT_FALSE(named(window, "take")->isVisible());
  press(Qt::Key_F5);
  ASSERT_TRUE(eventually([&] { return text_of("log").ends_with("ready") || text_of("log").ends_with("ready\n"); }));
  ASSERT_TRUE(named(window, "take")->isVisible());
  click(named<QPushButton>(window, "take"));
  EXPECT_TRUE(
      eventually([&] { return text_of("log").find("waiting for the next 3 iterations") != std::string::npos; }));
  click(named<QPushButton>(window, "stop"));
  wait_for_the_end();
  EXPECT_FALSE(named(window, "take")->isVisible());
}

TEST_F(RecordingWindow, AProgramThatCannotStartSaysWhyAndOpensNothing) {
  set_up_script("it's");
  press(Qt::Key_F5);
  EXPECT_THAT(label("status"), HasSubstr("quote"));
  named<QLineEdit>(window, "program arguments")->clear();
  named<QLineEdit>(window, "program")->setText("./absent");
  press(Qt::Key_F5);
  wait_for_the_end();
  EXPECT_THAT(text_of("log"), HasSubstr("./absent"));
  EXPECT_EQ(window.session().capture(), nullptr);
}

TEST_F(RecordingWindow, OpensOnTheChangedElementsAndReadsThemAsAnotherType) {
  open_example();
  EXPECT_EQ(selected_pass(), 3);
  EXPECT_EQ(row_of(table_of("Bindings"), 1), "1|output|to|argument 1|arena|0x40|32 B|4 B|bf16?|-2|1.5|0|0");
  EXPECT_THAT(label("launch values"), HasSubstr("factor = 0.5"));
  click_tab("Tensor");
  EXPECT_THAT(label("type"), HasSubstr("bf16 (guessed)"));
  EXPECT_EQ(readout(), "[10] = 1.5");

  QTest::keyClicks(named(window, "read as"), "u16:2x8");
  QTest::keyClick(named(window, "read as"), Qt::Key_Return);
  settle();
  EXPECT_THAT(label("type"), Not(HasSubstr("guessed")));
  EXPECT_EQ(read_cell(1, 3), "[1, 3] = 49152");  // -2 is 0xc000.
}

TEST_F(RecordingWindow, StepsThroughPassesAndFollowsBuffers) {
  open_example();
  click_link("Bindings", "Reader 5");
  EXPECT_EQ(selected_pass(), 5);
  press(Qt::Key_Up, Qt::AltModifier);
  EXPECT_EQ(selected_pass(), 3);
  press(Qt::Key_F10, Qt::ShiftModifier);
  EXPECT_EQ(selected_pass(), 2);
  press(Qt::Key_F10, Qt::ControlModifier);
  EXPECT_EQ(selected_pass(), 5);
}

TEST_F(RecordingWindow, GroupsSumTheUndisturbedPassesOrListEach) {
  open_example();
  EXPECT_EQ(row_of(table_of("Groups"), 0), "1|<i>layer</i>|3|500 ns|58.8%|250 ns|400 ns");
  const QAbstractItemModel* groups = table_of("Groups")->model();
  EXPECT_EQ(groups->index(1, 1, groups->index(0, 0)).data().toString().toStdString(), "grid 8×1×1");
  named<QComboBox>(window, "roll up")->setCurrentText("Each pass");
  settle();
  ASSERT_EQ(table_of("Groups")->model()->rowCount(), 5);
  EXPECT_EQ(row_of(table_of("Groups"), 2), "3|scale|4×1×1|disturbed|kept|<i>layer</i>");
  click_cell(table_of("Groups"), 3, 1);
  EXPECT_EQ(selected_pass(), 4);
}

TEST_F(RecordingWindow, APassWithoutValuesOffersToRecordThemButRunsNothing) {
  open_example();
  press(Qt::Key_F10);
  click_tab("Tensor");
  click_link("Tensor", "Set up a recording of this pass's values");
  EXPECT_THAT(text_of("command"), AllOf(HasSubstr("--buffers all --passes 4:4 --code -- ./app 'two words' --counters"),
                                        Not(HasSubstr("old.wgcap")), Not(HasSubstr("--force"))));
  EXPECT_FALSE(named(window, "stop")->isEnabled());
}

TEST_F(RecordingWindow, AKernelWithoutCodeOffersToRecordIt) {
  open_example();
  click_tab("Code");
  click_link("Code", "Set up a recording with --code");
  EXPECT_TRUE(named<QAbstractButton>(window, "--code")->isVisible());
}

}  // namespace
}  // namespace wg
