#include <QAbstractButton>
#include <QAbstractItemModelTester>
#include <QApplication>
#include <QComboBox>
#include <QDropEvent>
#include <QLabel>
#include <QLineEdit>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QTest>
#include <QTreeView>

#include "tests/capture/analysis/diff_example.h"
#include "tests/views/support.h"
#include "views/compare/compare_view.h"

namespace wg {
namespace {

class Comparing : public WindowTest {
 protected:
  Comparing() {
    capture::write_model(folder / "a", {{"first", 90'000}, {"<b>fc</b>", 50'000}, {"last", 20'000}});
    capture::write_model(folder / "b", {{"first", 90'000},
                                        {"new", 5000},
                                        {.name = "<b>fc</b>", .duration_ns = 75'000, .code = "void main() { f(); }\n"},
                                        {"last", 20'000, {3, 4.5}}});
    session.set_capture(std::make_shared<const OpenCapture>(folder / "a"));
    view.resize(900, 400);
    view.show();
  }

  void drop(const std::string& name) {
    QMimeData data;
    data.setUrls({QUrl::fromLocalFile(QString::fromStdString(folder / name))});
    QDragEnterEvent enter({5, 5}, Qt::CopyAction, &data, Qt::LeftButton, {});
    QApplication::sendEvent(&view, &enter);
    QDropEvent release({5, 5}, Qt::CopyAction, &data, Qt::LeftButton, {});
    QApplication::sendEvent(&view, &release);
    settle();
  }
  void press(const QString& name) {
    QTest::mouseClick(named<QAbstractButton>(view, name), Qt::LeftButton);
    settle();
  }
  static void click_row(QTreeView* table, int row) {
    QTest::mouseClick(table->viewport(), Qt::LeftButton, {}, table->visualRect(table->model()->index(row, 1)).center());
  }
  static std::string column(const QTreeView* table, int column) {
    QStringList cells;
    for (int row = 0; row < table->model()->rowCount(); ++row)
      cells << table->model()->index(row, column).data().toString();
    return cells.join('|').toStdString();
  }
  std::string shown_reason() const {
    for (const QLabel* label : view.findChildren<QLabel*>("reason")) {
      if (label->isVisible()) return label->text().toStdString();
    }
    return {};
  }

  Session session;
  CompareView view{session};
  QTreeView* passes = named<QTreeView>(view, "compared passes");
};

TEST_F(Comparing, ADroppedCaptureIsShownPassByPassAndSharesTheSelection) {
  const QAbstractItemModelTester tester(passes->model(), QAbstractItemModelTester::FailureReportingMode::Warning);
  drop("b");
  EXPECT_EQ(column(passes, 1), "first|new|<b>fc</b>|last");
  EXPECT_EQ(column(passes, kChangeColumn), "+0.0%|added|+50.0%|+0.0%");
  EXPECT_EQ(passes->currentIndex().row(), 0);
  click_row(passes, 2);
  EXPECT_EQ(session.selection().launch, 2);
  click_row(passes, 1);
  EXPECT_EQ(session.selection().launch, 2);
  session.step(1);
  EXPECT_EQ(passes->currentIndex().row(), 3);

  press("swap sides");
  EXPECT_EQ(column(passes, kChangeColumn), "+0.0%|removed|-33.3%|+0.0%");
  click_row(passes, 2);
  EXPECT_EQ(session.selection().launch, 2);
}

TEST_F(Comparing, AValueLeadsToItsElementAndCodeFollowsTheSelection) {
  drop("b");
  press("compare Values");
  auto* values = named<QTreeView>(view, "compared values");
  EXPECT_EQ(column(values, 1), "last.out");
  click_row(values, 0);
  EXPECT_EQ(session.selection().launch, 3);
  EXPECT_EQ(session.selection().element, 1);

  press("compare Code");
  EXPECT_EQ(named<QLabel>(view, "code verdict")->text(), "The same, comments aside");
  session.step(-1);
  settle();
  EXPECT_EQ(named<QPlainTextEdit>(view, "code of B")->extraSelections().size(), 1);
  press("as a diff");
  auto* unified = named<QPlainTextEdit>(view, "unified code");
  EXPECT_TRUE(unified->isVisible());
  EXPECT_EQ(unified->toPlainText(), "@@ -1 +1 @@\n- void main() {}\n+ void main() { f(); }\n");
}

TEST_F(Comparing, ATensorIsShownAsAAsBAndAsTheirDifference) {
  drop("b");
  press("compare Values");
  click_row(named<QTreeView>(view, "compared values"), 0);
  settle();
  EXPECT_EQ(named<QLabel>(view, "compared A")->text(), "A[1] = 4");
  EXPECT_EQ(named<QLabel>(view, "compared B")->text(), "B = 4.5");
  EXPECT_EQ(named<QLabel>(view, "compared B − A")->text(), "B − A = 0.5");
}

// The error is 0.5 in a norm of 5.
TEST_F(Comparing, TheToleranceDecidesWhatIsRankedByAddedError) {
  drop("b");
  press("compare Values");
  QTest::keyClick(named<QComboBox>(view, "value order"), Qt::Key_Down);
  for (const auto& [tolerance, count] : {std::pair{"0.11", 0}, {"0.09", 1}}) {
    auto* box = named<QLineEdit>(view, "tolerance");
    box->setText(tolerance);
    QTest::keyClick(box, Qt::Key_Return);
    settle();
    EXPECT_EQ(named<QTreeView>(view, "compared values")->model()->rowCount(), count) << tolerance;
  }
}

// B's run takes 190 µs, of which "fc" has 95 to 170. A's "last" has 140 to 160.
TEST_F(Comparing, BothTimelinesShareAScaleAndLeadToTheirRows) {
  drop("b");
  QWidget* timelines = named(view, "compared timelines");
  const int x = timelines->width() * 150 / 190;
  QTest::mouseClick(timelines, Qt::LeftButton, {}, {x, timelines->height() - 14});
  EXPECT_EQ(passes->currentIndex().row(), 2);
  QTest::mouseClick(timelines, Qt::LeftButton, {}, {x, timelines->height() / 2 - 4});
  EXPECT_EQ(passes->currentIndex().row(), 3);
}

// A's "fc" has 90 to 140 µs, and its "last" what follows.
TEST_F(Comparing, ARangeLeavesItsOwnPassesAndTensors) {
  drop("b");
  const auto drag_over = [&](double start_us, double end_us) {
    const auto origin_ns = double(session.capture()->origin_ns());
    session.set_range(TimeRange{origin_ns + 1000 * start_us, origin_ns + 1000 * end_us});
    settle();
  };
  const auto* values = named<QTreeView>(view, "compared values");
  drag_over(100, 130);
  EXPECT_EQ(column(passes, 1), "<b>fc</b>");
  EXPECT_EQ(column(values, 1), "");
  EXPECT_EQ(session.selection().launch, 1);
  drag_over(100, 150);
  EXPECT_EQ(column(passes, 1), "<b>fc</b>|last");
  EXPECT_EQ(column(values, 1), "last.out");
  click_row(passes, 1);
  EXPECT_EQ(session.selection().launch, 3);
  session.set_range({});
  settle();
  EXPECT_EQ(column(passes, 1), "first|new|<b>fc</b>|last");
}

TEST_F(Comparing, ABadFileSaysWhyAndANewCaptureKeepsTheOther) {
  EXPECT_TRUE(shown_reason().starts_with("Compare this capture"));
  drop("missing");
  EXPECT_NE(shown_reason().find("missing"), std::string::npos);
  drop("b");
  session.set_capture(std::make_shared<const OpenCapture>(folder / "b"));
  settle();
  EXPECT_EQ(column(passes, kChangeColumn), "+0.0%|+0.0%|+0.0%|+0.0%");
}

}  // namespace
}  // namespace wg
