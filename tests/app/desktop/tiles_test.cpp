#include <gmock/gmock.h>

#include <QComboBox>
#include <QLineEdit>
#include <QListWidget>
#include <QPlainTextEdit>
#include <QSpinBox>

#include "tests/app/desktop/window.h"
#include "tests/support/made_up_matmuls.h"
#include "views/tiles/fractal_map.h"

namespace wg {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class TilesWindow : public Window {
 protected:
  std::string label(const QString& name) { return named<QLabel>(*scope, "tiles " + name)->text().toStdString(); }
  QPlainTextEdit* editor() { return named<QPlainTextEdit>(*scope, "tiles calls"); }
  FractalMap* map() { return static_cast<FractalMap*>(named(*scope, "fractal map")); }

  void retype(QWidget* field, const QString& text) {
    QTest::keyClick(field, Qt::Key_A, Qt::ControlModifier);
    QTest::keyClicks(field, text);
    settle();
  }

  // The first slots, with a star on those that stand out.
  std::string drawn(size_t count) {
    QStringList words;
    for (const FractalMap::Square& square : map()->slot_squares())
      words << (square.call ? square.text : ".") + (square.highlighted ? "*" : "");
    return words.mid(0, static_cast<qsizetype>(count)).join(' ').toStdString();
  }

  // With no capture the view is a page of its own, and the tab is there too.
  QWidget* scope = &window;
};

TEST_F(TilesWindow, PlansAndChecksCallsWithNoCapture) {
  press(Qt::Key_0, Qt::ControlModifier);
  scope = window.findChildren<QStackedWidget*>().front()->currentWidget();
  ASSERT_TRUE(map()->isVisible());
  QTest::keyClick(named(*scope, "tiles layout"), Qt::Key_Down);
  settle();
  EXPECT_EQ(drawn(7), "0 2 4 1 3 5 .");
  click(map(), map()->slot_squares()[4].box.center().toPoint());
  EXPECT_EQ(drawn(7), "0 2 4 1* 3* 5* .");
  EXPECT_EQ(label("status"), "Line 5 moves fractals 1, 3, 5 into slots 3, 4, 5.");

  retype(editor(), "load_gm_to_ca(dst, src, 6, 4, 2, 2, 0, dec);");
  EXPECT_EQ(drawn(10), "6* . . 4* . . 2* . . 0*");
  auto* problems = named<QListWidget>(*scope, "tiles problems");
  ASSERT_EQ(problems->count(), 1);
  EXPECT_THAT(problems->item(0)->text().toStdString(), HasSubstr("Line 1: step 0 reads fractal 6"));
  retype(named(*scope, "tiles shape"), "64x48");
  EXPECT_FALSE(problems->isVisible());
  EXPECT_EQ(drawn(4), "6* . . 4*");

  click(scope->findChild<QPushButton*>());
  EXPECT_EQ(drawn(4), "0 4 8 1");
  retype(named(*scope, "tiles shape"), "64");
  EXPECT_THAT(label("complaint"), HasSubstr("not '64'"));
  EXPECT_EQ(drawn(1), ".");
}

TEST_F(TilesWindow, FollowsTheSelection) {
  write_matmuls_capture(folder / "a.wgcap");
  window.open(qs(folder / "a.wgcap"));
  settle();
  click_tab("Tiles");
  EXPECT_THAT(label("totals"), HasSubstr("6 matrices of 20x8 half"));
  QTest::keyClick(named(*scope, "tiles matmul"), Qt::Key_Down);
  named<QSpinBox>(*scope, "tiles block")->setValue(2);
  settle();
  EXPECT_THAT(label("totals"), AllOf(HasSubstr("20x40 half"), HasSubstr("computes this operand")));
  EXPECT_EQ(drawn(7), "12 13 14 15 16 17 .");

  press(Qt::Key_F10);
  EXPECT_THAT(label("totals"), HasSubstr("98x27"));
  press(Qt::Key_F10);
  EXPECT_FALSE(map()->isVisible());
  EXPECT_TRUE(std::ranges::any_of(named(window, "Tiles")->findChildren<QLabel*>(), [](const QLabel* reason) {
    return reason->isVisible() && reason->text().contains("'relu' has no matmul");
  }));
  click_link("Tiles", "Type a shape or calls");
  EXPECT_TRUE(editor()->isVisible());
}

}  // namespace
}  // namespace wg
