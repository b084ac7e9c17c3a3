// From a recording to its slow layer and line: the tree, the flame graph, the timeline's scopes and labels, and Source.
#include <gmock/gmock.h>

#include <QAbstractItemModelTester>
#include <QApplication>
#include <QComboBox>
#include <QDir>
#include <QLineEdit>
#include <QTextBlock>

#include "tests/app/desktop/window.h"
#include "tests/support/made_up_training.h"
#include "views/code/code_editor.h"
#include "views/flame/flame_view.h"
#include "views/timeline/timeline_view.h"

namespace wg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class SlowLayer : public Window {
 protected:
  void open_training(bool keeps_source = true, bool faults = false) {
    write_training_capture(folder / "train.wgcap", keeps_source, faults);
    window.open(qs(folder / "train.wgcap"));
    settle();
  }

  // Each row down to that depth, as "  name total self".
  std::vector<std::string> tree(int depths, const QModelIndex& parent = {}, const std::string& indent = "") {
    const QAbstractItemModel* model = table_of("Groups")->model();
    std::vector<std::string> lines;
    for (int row = 0; depths > 0 && row < model->rowCount(parent); ++row) {
      QStringList cells;
      for (int column = 0; column < model->columnCount(); ++column) {
        const QString title = model->headerData(column, Qt::Horizontal).toString();
        if (title == "Name" || title == "Total" || title == "Self")
          cells << model->index(row, column, parent).data().toString();
      }
      lines.push_back(indent + cells.join('|').toStdString());
      for (std::string& inner : tree(depths - 1, model->index(row, 0, parent), indent + "  "))
        lines.push_back(std::move(inner));
    }
    return lines;
  }

  void sum_by(const char* choice) {
    named<QComboBox>(window, "roll up")->setCurrentText(choice);
    settle();
  }

  void search(const char* text) {
    press(Qt::Key_F, Qt::ControlModifier);
    QTest::keyClicks(QApplication::focusWidget(), QString(text) + "\r");
    settle();
  }

  std::vector<std::string> stack() {
    const QAbstractItemModel* model = named<QTreeView>(window, "stack")->model();
    std::vector<std::string> lines;
    for (int row = 0; row < model->rowCount(); ++row)
      lines.push_back(model->index(row, 0).data().toString().toStdString());
    return lines;
  }

  CodeEditor* source() { return static_cast<CodeEditor*>(named(window, "source text")); }
  std::string source_line() { return source()->textCursor().block().text().trimmed().toStdString(); }
  std::string note(int line) {
    const LineNote* found = source()->note_at(line);
    return found == nullptr ? "" : found->cells.join(' ').simplified().toStdString();
  }
  TimelineView* timeline() { return static_cast<TimelineView*>(named(window, "Timeline")); }
  std::string current_row() {
    return table_of("Groups")->currentIndex().siblingAtColumn(0).data().toString().toStdString();
  }
  const Selection& selection() const { return window.session().selection(); }
};

TEST_F(SlowLayer, OpensOnASteadyIterationWithTheTreeOfItsModules) {
  open_training();
  const QAbstractItemModelTester tester(table_of("Groups")->model(),
                                        QAbstractItemModelTester::FailureReportingMode::Warning);
  EXPECT_GT(selection().pass, 6);
  EXPECT_EQ(selection().pass % 6, 3);
  EXPECT_NEAR(timeline()->visible().end_ns - timeline()->visible().start_ns, 106'000, 6000);
  EXPECT_THAT(tree(3),
              ElementsAre("Model|96.0 µs|", "  layers.1|80.0 µs|80.0 µs", "    aten::tanh|50.0 µs|50.0 µs",
                          "    TanhBackward0|20.0 µs|20.0 µs", "    aten::mm|10.0 µs|10.0 µs",
                          "  layers.0|16.0 µs|16.0 µs", "    aten::mm|10.0 µs|10.0 µs",
                          "    MmBackward0|6.00 µs|6.00 µs", "aten::add_|4.00 µs|4.00 µs", "  add|4.00 µs|4.00 µs"));
}

TEST_F(SlowLayer, LinesAndOperatorsHaveTheirCallers) {
  open_training();
  sum_by("By line");
  EXPECT_THAT(tree(2), ElementsAre("model.py:5 in forward|70.0 µs", "  model.py:10 in <module>|70.0 µs",
                                   "model.py:4 in forward|20.0 µs", "  model.py:10 in <module>|20.0 µs",
                                   "model.py:8 in backward|6.00 µs", "model.py:11 in <module>|4.00 µs"));
  sum_by("Call tree");
  EXPECT_EQ(tree(1).front(), "model.py:10 in <module>|90.0 µs|");
  sum_by("By operator");
  EXPECT_THAT(tree(2), testing::IsSupersetOf({"aten::mm|20.0 µs", "  model.py:4 in forward|20.0 µs"}));
}

TEST_F(SlowLayer, ALayerLeadsToItsSlowestLineInTwoActions) {
  open_training();
  QTreeView* groups = table_of("Groups");
  click(groups->viewport(), groups->visualRect(groups->model()->index(1, 0, groups->model()->index(0, 0))).center());
  EXPECT_EQ(current_row(), "layers.0");
  QTest::keyClick(groups, Qt::Key_Return);
  settle();
  ASSERT_TRUE(source()->isVisible());
  EXPECT_EQ(source_line(), "x = x @ weight");
  EXPECT_EQ(note(4), "20.0 µs 20.0%");
  EXPECT_EQ(note(5), "70.0 µs 70.0%");
  EXPECT_EQ(note(10), "90.0 µs 90.0%");
  EXPECT_EQ(note(3), "");
  EXPECT_THAT(stack(), ElementsAre("layers.0", "aten::mm", "  model.py:4  ·  forward", "  model.py:10  ·  <module>"));
  click_cell(named<QTreeView>(window, "stack"), 3, 0);
  EXPECT_EQ(source_line(), "loss = model(x)");
}

TEST_F(SlowLayer, ALineSelectsItsPassAndABackwardPassHasItsForwardStack) {
  open_training();
  click_tab("Source");
  click(source()->viewport(), source()->cursorRect(QTextCursor(source()->document()->findBlockByNumber(7))).center());
  EXPECT_EQ(selection().pass % 6, 5);
  EXPECT_THAT(stack(), ElementsAre("layers.0", "MmBackward0, backward", "  model.py:8  ·  backward", "Forward aten::mm",
                                   "  model.py:4  ·  forward", "  model.py:10  ·  <module>"));
  press(Qt::Key_F10, Qt::ShiftModifier);
  EXPECT_THAT(stack(), ElementsAre("layers.1", "TanhBackward0, backward", "Forward aten::tanh",
                                   "  model.py:5  ·  forward", "  model.py:10  ·  <module>"));
  EXPECT_EQ(source_line(), "return x.tanh()");
}

TEST_F(SlowLayer, AFaultStandsBesideItsLine) {
  open_training(true, true);
  click_link("Summary", "Show line");
  EXPECT_EQ(selection().pass, 21);
  EXPECT_EQ(source_line(), "return x.tanh()");
  EXPECT_EQ(note(5), "70.0 µs 70.0% NaN");
  EXPECT_THAT(named<QLabel>(window, "source fault")->text().toStdString(), HasSubstr("3 NaN"));
}

TEST_F(SlowLayer, AFileThatWasNotKeptIsFoundBesideTheCaptureOrSaidToBeMissing) {
  open_training(false);
  click_tab("Source");
  EXPECT_FALSE(source()->isVisible());
  QDir(qs(folder.path())).mkdir("project");
  write_file(folder / "project/model.py", as_bytes(kTrainingText));
  write_file(folder / "model.py", as_bytes("another file of that name\n"));
  window.open(qs(folder / "train.wgcap"));
  settle();
  EXPECT_EQ(source_line(), "return x.tanh()");
  EXPECT_THAT(named<QLabel>(window, "provenance")->text().toStdString(), HasSubstr("This machine's copy"));
}

TEST_F(SlowLayer, TheFlameGraphIsAsWideAsTheTimeAndSelects) {
  open_training();
  press(Qt::Key_G, Qt::ControlModifier);
  auto* flames = static_cast<FlameCanvas*>(named(window, "flames"));
  EXPECT_NEAR(flames->place_of("layers.1").width() / flames->place_of("layers.0").width(), 5, 0.01);
  EXPECT_EQ(flames->place_of("layers.1").top(), flames->place_of("Model").bottom());
  click(flames, flames->place_of("layers.0").center().toPoint());
  EXPECT_EQ(current_row(), "layers.0");
  QTest::mouseDClick(flames, Qt::LeftButton, {}, flames->place_of("layers.0").center().toPoint());
  EXPECT_EQ(flames->place_of("layers.0").width(), flames->place_of("Model").width());
  EXPECT_TRUE(flames->place_of("layers.1").isNull());
}

TEST_F(SlowLayer, AScopeOnTheTimelineIsSelectedAndBecomesTheRangeOfEveryView) {
  open_training(true, true);
  const QPoint first_mm = timeline()->place_of("aten::mm").center().toPoint();
  click(timeline(), first_mm);
  EXPECT_EQ(current_row(), "aten::mm");
  click(timeline(), {first_mm.x(), timeline()->place_of("layers.0").center().toPoint().y()});
  EXPECT_EQ(current_row(), "layers.0");
  QTest::keyClick(timeline(), Qt::Key_R);
  settle();
  EXPECT_THAT(tree(2), ElementsAre("Model|10.0 µs|", "  layers.0|10.0 µs|10.0 µs"));
  click_tab("Source");
  EXPECT_EQ(note(4), "10.0 µs 100.0%");
  EXPECT_EQ(note(5), "");
  click_tab("Faults");
  EXPECT_THAT(named<QLabel>(window, "fault counts")->text().toStdString(), testing::StartsWith("0 faults"));
  click_link("range note", "Clear range");
  EXPECT_THAT(named<QLabel>(window, "fault counts")->text().toStdString(), testing::StartsWith("1 fault "));
}

TEST_F(SlowLayer, SearchFindsAModuleALineAndALabelAtAnyDepth) {
  open_training();
  search("layers.0");
  EXPECT_EQ(current_row(), "layers.0");
  search("model.py:11");
  EXPECT_EQ(source_line(), "optimiser.step()");
  search("warm_up");
  EXPECT_EQ(source_line(), "import torch");

  EXPECT_TRUE(timeline()->place_of("depth 19").isNull());
  search("depth 19");
  ASSERT_TRUE(selection().label);
  EXPECT_EQ(selection().label->depth, 19);
  EXPECT_EQ(selection().pass % 6, 3);
  EXPECT_TRUE(timeline()->visibleRegion().contains(timeline()->place_of("depth 19").center().toPoint()));
  click(timeline(), timeline()->place_of("depth 18").center().toPoint());
  EXPECT_EQ(selection().label->depth, 18);
}

}  // namespace
}  // namespace wg
