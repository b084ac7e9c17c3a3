// The window on a laptop's screen: nothing is clipped, a view can be maximised, and an empty one says so.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <QApplication>
#include <QComboBox>
#include <QFileDialog>
#include <QHeaderView>
#include <QLineEdit>
#include <QProcess>
#include <QScrollArea>
#include <QScrollBar>
#include <QTableView>
#include <QTimer>
#include <QToolButton>
#include <filesystem>

#include "tests/app/desktop/window.h"
#include "tests/capture/analysis/recording_example.h"
#include "tests/support/debugged_example.h"
#include "tests/support/made_up_allocations.h"
#include "tests/support/made_up_job.h"
#include "tests/support/made_up_training.h"
#include "views/common/name_box.h"
#include "views/common/shortening.h"
#include "views/common/tab_strip.h"
#include "views/common/table.h"
#include "views/common/theme.h"
#include "views/compare/compare_view.h"

namespace wg {
namespace {

using testing::HasSubstr;

// Its part that the widgets around it leave in sight. What can be scrolled to counts as in sight.
QRect part_in_sight(const QWidget* widget) {
  QRect seen = widget->rect();
  for (const QWidget* outer = widget->parentWidget(); outer != nullptr; outer = outer->parentWidget()) {
    if (qobject_cast<const QAbstractScrollArea*>(outer->parentWidget()) != nullptr) break;
    seen &= QRect(widget->mapFrom(outer, QPoint()), outer->size());
  }
  return seen;
}

void find_clipped_cells(const QAbstractItemView& view, const std::function<void(const QString&)>& report) {
  const int step = view.fontMetrics().height();
  for (int y = step / 2; y < view.viewport()->height(); y += step) {
    for (int x = 2; x < view.viewport()->width(); x += step) {
      const QModelIndex cell = view.indexAt({x, y});
      const QString text = cell.data().toString();
      const bool is_number = (cell.data(Qt::TextAlignmentRole).toInt() & Qt::AlignRight) != 0 || is_figure(text);
      if (is_number && view.fontMetrics().horizontalAdvance(text) + 6 > view.visualRect(cell).width())
        report(QString("a number in column %1 of %2").arg(cell.column()).arg(view.objectName()));
      const int start = view.visualRect(cell).right() - 3 - view.fontMetrics().horizontalAdvance(text);
      if (qobject_cast<const QTableView*>(&view) != nullptr && !text.isEmpty() && start < view.viewport()->width() &&
          view.visualRect(cell).right() > view.viewport()->width() + 2)
        report("a number at the edge of " + view.objectName());
    }
  }
  const auto* tree = qobject_cast<const QTreeView*>(&view);
  if (tree != nullptr && tree->horizontalScrollBar()->isVisible() && tree->model()->rowCount() > 0)
    report("the table that starts with " + tree->model()->headerData(0, Qt::Horizontal).toString() + ", " +
           tree->model()->headerData(1, Qt::Horizontal).toString());
}

std::set<std::string> find_clipped(const QWidget& root) {
  std::set<std::string> clipped;
  for (const QWidget* widget : root.findChildren<QWidget*>()) {
    if (!widget->isVisible()) continue;
    const auto report = [&](const QString& what) { clipped.insert(what.toStdString()); };
    const QSize seen = part_in_sight(widget).size();
    const auto require = [&](const QSize& needed, const QString& what) {
      if (needed.width() > seen.width() || needed.height() > seen.height())
        report(QString("%1 %2: %3×%4 of %5×%6")
                   .arg(widget->metaObject()->className(), what)
                   .arg(seen.width())
                   .arg(seen.height())
                   .arg(needed.width())
                   .arg(needed.height()));
    };
    if (const auto* label = qobject_cast<const QLabel*>(widget); label != nullptr && !label->text().isEmpty()) {
      const bool may_shorten = dynamic_cast<const ElidedLabel*>(label) != nullptr && !is_figure(label->text());
      require(label->wordWrap() ? QSize(1, label->heightForWidth(label->width()))
                                : QSize(may_shorten ? 0 : label->sizeHint().width(), label->sizeHint().height()),
              label->text());
    } else if (const auto* button = qobject_cast<const QAbstractButton*>(widget)) {
      if (button->objectName() == "qt_toolbar_ext_button" || qobject_cast<QTabBar*>(button->parent()) != nullptr)
        report("a bar that overflows");
      if (qobject_cast<QLineEdit*>(button->parent()) == nullptr && button->objectName() != "qt_tableview_cornerbutton")
        require(button->minimumSizeHint(), button->text() + button->accessibleName());
    } else if (const auto* box = qobject_cast<const QComboBox*>(widget)) {
      const bool may_shorten = dynamic_cast<const NameBox*>(box) != nullptr;
      require({box->fontMetrics().horizontalAdvance(may_shorten ? "a short name" : box->currentText()) + 26,
               box->minimumSizeHint().height()},
              box->currentText());
    } else if (const auto* edit = qobject_cast<const QLineEdit*>(widget)) {
      require(widget->size(), edit->objectName());
    } else if (const auto* area = qobject_cast<const QScrollArea*>(widget)) {
      if (area->horizontalScrollBar()->isVisible()) report("a page that is too wide");
    } else if (const auto* view = qobject_cast<const QAbstractItemView*>(widget)) {
      if (qobject_cast<const QHeaderView*>(view) == nullptr) find_clipped_cells(*view, report);
    }
  }
  return clipped;
}

class Fitting : public Window {
 protected:
  ~Fitting() override { apply_theme(false); }

  void open(const std::string& path) {
    window.open(qs(path));
    settle();
    ASSERT_NE(window.session().capture(), nullptr);
  }

  // Columns widen once they have been painted.
  void expect_whole(const QSize& size, const QString& where) {
    for (int round = 0; round < 2; ++round) {
      window.grab();
      settle();
    }
    std::set<std::string> found = find_clipped(window);
    if (window.size() != size) found.insert(fmt::format("the window grows to {}×{}", window.width(), window.height()));
    for (const std::string& what : found) {
      if (reported_.insert(what).second) ADD_FAILURE() << where.toStdString() << ": " << what;
    }
  }

  void walk_every_view(const QSize& size) {
    for (QTabBar* strip : window.findChildren<QTabBar*>()) {
      if (!strip->isVisible()) continue;
      for (int tab = strip->count() - 1; tab >= 0; --tab) {
        strip->isTabVisible(tab) ? click(strip, strip->tabRect(tab).center()) : strip->setCurrentIndex(tab);
        expect_whole(size, strip->tabText(tab) + " of " + window.windowTitle());
      }
    }
    auto* sums = named<QComboBox>(window, "roll up");
    for (int choice = 0; choice < sums->count(); ++choice) {
      sums->setCurrentIndex(choice);
      expect_whole(size, sums->currentText() + " of " + window.windowTitle());
    }
  }

  void choose_in_dialog(const std::string& path) {
    auto* timer = new QTimer(&window);
    timer->start(0);
    QObject::connect(timer, &QTimer::timeout, &window, [this, path, timer] {
      const auto* dialog = window.findChild<QFileDialog*>();
      if (dialog == nullptr) return;
      timer->stop();
      auto* name = named<QLineEdit>(*dialog, "fileNameEdit");
      name->setText(qs(path));
      QTest::keyClick(name, Qt::Key_Return);
    });
  }

  bool has_written() {
    return eventually([&] { return !named<QLabel>(window, "problem")->text().startsWith("Writing"); }) &&
           named<QLabel>(window, "problem")->text().startsWith("Wrote");
  }

  TabStrip* tabs() { return static_cast<TabStrip*>(window.findChild<QTabWidget*>()->tabBar()); }
  int tab_of(const char* title) { return window.findChild<QTabWidget*>()->indexOf(named(window, title)); }

 private:
  std::set<std::string> reported_;
};

// The room that a screen of 1280×720 leaves, and one of 1920×1080 at a scale of 2.
class FittingScreen : public Fitting, public testing::WithParamInterface<std::tuple<int, int, bool>> {};

TEST_P(FittingScreen, NoViewClipsANumberOrAControl) {
  const QSize size(std::get<0>(GetParam()), std::get<1>(GetParam()));
  apply_theme(std::get<2>(GetParam()));
  window.resize(size);
  expect_whole(size, "the start page");
  click(named(window, "Record a program…"));
  expect_whole(size, "the set-up of a recording");

  QProcess run;
  run.start(WG_PROGRAM, {"run", QString(WG_SAMPLES) + "/overflow.onnx", "-o", qs(folder / "model.wgcap"), "--device",
                         "cpu", "--precision", "fp16", "--check", "--runs", "2"});
  ASSERT_TRUE(run.waitForFinished(120'000));
  capture::write_recording_example(folder / "values.wgcap");
  capture::write_debugged_example(folder / "shader.wgcap");
  write_training_capture(folder / "train.wgcap", true, true);
  MadeUpAllocations{.leak = 8 * kMiB, .refused = 2048 * kMiB}.write(folder / "memory.wgcap");
  std::filesystem::create_directory(folder / "job");
  MadeUpJob().write(folder / "job");
  for (const std::string& path :
       {folder / "model.wgcap", folder / "values.wgcap", folder / "shader.wgcap", folder / "train.wgcap",
        folder / "memory.wgcap", folder / "job", std::string(WG_FIXTURES) + "/h100_pytorch.wgcap"}) {
    open(path);
    static_cast<CompareView*>(named(window, "Compare"))->compare_with(qs(window.session().capture()->reader.path()));
    if (window.session().first_fault()) press(Qt::Key_F8, Qt::ControlModifier);
    walk_every_view(size);
  }
}

INSTANTIATE_TEST_SUITE_P(Screens, FittingScreen,
                         testing::Values(std::tuple(1280, 690, false), std::tuple(960, 540, true)),
                         [](const auto& screen) { return "Width" + std::to_string(std::get<0>(screen.param)); });

TEST_F(Fitting, TheWalkNoticesWhatIsClipped) {
  QWidget page;
  page.setFixedSize(100, 60);
  (new QLabel("-7.08e+04", &page))->setGeometry(0, 0, 20, 20);
  (new QPushButton("Out of sight", &page))->move(80, 30);
  page.show();
  EXPECT_THAT(find_clipped(page), testing::ElementsAre(HasSubstr("-7.08e+04"), HasSubstr("Out of sight")));
}

TEST_F(Fitting, AColumnWidensForANumberFarDownItsTable) {
  TableModel model({{"Name"}, {"N", 2, true}}, nullptr);
  std::vector<Row> rows(500, {{{"a"}, {"1"}}});
  rows.back().cells[1].text = "-7.0812345e+04";
  model.set_rows(rows);
  const std::unique_ptr<QTreeView> table(make_table(&model, model.columns()));
  table->show();
  table->scrollToBottom();
  table->grab();
  settle();
  EXPECT_GT(table->columnWidth(1), table->fontMetrics().horizontalAdvance("-7.0812345e+04"));
}

TEST_F(Fitting, ANameKeepsItsLayersNumberAndNoNumberIsCut) {
  const QFontMetrics metrics = window.fontMetrics();
  const QString name = "model.language_model.decoder.layers.117.self_attention.output_projection";
  const QString sentence = "mean -7.08e+04 over 1234567 elements in 41.2 µs";
  for (int width = metrics.horizontalAdvance("….117…"); width < metrics.horizontalAdvance(name); ++width) {
    const QString short_name = shortened(name, metrics, width);
    EXPECT_LE(metrics.horizontalAdvance(short_name), width);
    EXPECT_THAT(short_name.toStdString(), HasSubstr(".117"));
    for (const Qt::TextElideMode mode : {Qt::ElideMiddle, Qt::ElideRight}) {
      QString rest = shortened(sentence, metrics, width, mode);
      for (const char* whole : {"-7.08e+04", "1234567", "41.2 µs"}) rest.remove(whole);
      EXPECT_THAT(rest.toStdString(), testing::Not(testing::ContainsRegex("[0-9]")));
    }
  }
  EXPECT_THAT(shortened(name, metrics, metrics.horizontalAdvance(name) / 2).toStdString(),
              testing::MatchesRegex("mo.*layers\\.117.*projection"));
}

TEST_F(Fitting, SpareColumnsGiveWayToTheNamesAndComeBack) {
  TableModel model({{"Name"}, {"First to go", 20, false, 2}, {"Next to go", 20, false, 1}}, nullptr);
  const std::unique_ptr<QTreeView> table(make_table(&model, model.columns()));
  model.set_rows({{{{QString(20, '0')}, {"a"}, {"b"}}}});
  table->show();
  for (const auto& [digits, hidden] : {std::pair{80, 0}, {55, 1}, {30, 2}, {80, 0}}) {
    table->resize(table->fontMetrics().horizontalAdvance(QString(digits, '0')), 100);
    EXPECT_EQ(table->isColumnHidden(1), hidden >= 1) << digits;
    EXPECT_EQ(table->isColumnHidden(2), hidden >= 2) << digits;
    EXPECT_GE(table->columnWidth(0), table->fontMetrics().horizontalAdvance(QString(20, '0'))) << digits;
  }
}

TEST_F(Fitting, ProseLosesOnlyTheFoldersOfLines) {
  EXPECT_EQ(without_folders("/home/me/train.py:61 leaks (/srv/a/b.cu:7)").toStdString(), "train.py:61 leaks (b.cu:7)");
  for (const char* kept :
       {"/layers.0/mlp/Add makes 1 NaN", "/dense/a.kernel:0", "/my work/train.py:3", "3 GB/s at a.py:1"})
    EXPECT_EQ(without_folders(kept).toStdString(), kept);
}

TEST_F(Fitting, AKeyMaximisesTheViewThatWasLastUsed) {
  open_small();
  const int height = named(window, "Groups")->height();
  click_tab("Tensor");
  press(Qt::Key_F11);
  EXPECT_EQ(named(window, "Tensor")->width(), window.width());
  EXPECT_FALSE(named(window, "Groups")->isVisible());
  press(Qt::Key_F11);
  press(Qt::Key_T, Qt::ControlModifier);
  press(Qt::Key_F11);
  EXPECT_GT(named(window, "Timeline dock")->height(), window.height() * 3 / 4);
  press(Qt::Key_1, Qt::ControlModifier);
  EXPECT_TRUE(named(window, "Summary")->isVisible());
  EXPECT_EQ(named(window, "Groups")->height(), height);
}

TEST_F(Fitting, ATabWithNothingToShowIsDimmedAndSaysWhy) {
  write_training_capture(folder / "train.wgcap");
  open(folder / "train.wgcap");
  EXPECT_FALSE(tabs()->is_dimmed(tab_of("Source")));
  EXPECT_THAT(tabs()->tabToolTip(tab_of("Tensor")).toStdString(), HasSubstr("--buffers"));
  open_small();
  EXPECT_TRUE(tabs()->is_dimmed(tab_of("Source")));
  EXPECT_FALSE(tabs()->is_dimmed(tab_of("Tensor")));
}

TEST_F(Fitting, SavesExportsAndCloses) {
  open_small();
  choose_in_dialog(folder / "copy.wgcap");
  press(Qt::Key_S, Qt::ControlModifier | Qt::ShiftModifier);
  ASSERT_TRUE(has_written());
  EXPECT_EQ(capture::Reader(folder / "copy.wgcap").info("device"), "Test device");
  choose_in_dialog(folder / "passes.csv");
  window.findChild<QAction*>("The passes as CSV…")->trigger();
  ASSERT_TRUE(has_written());
  EXPECT_THAT(std::string(as_text(map_file(folder / "passes.csv").span)), HasSubstr("softmax 2"));

  const std::weak_ptr<const OpenCapture> capture = window.session().capture();
  window.activateWindow();
  ASSERT_TRUE(QTest::qWaitForWindowActive(&window));
  press(Qt::Key_W, Qt::ControlModifier);
  ASSERT_EQ(window.session().capture(), nullptr);
  EXPECT_TRUE(QTest::qWaitFor([&] { return capture.expired(); }));
  EXPECT_TRUE(named(window, "Record a program…")->isVisible());
  open(folder / "copy.wgcap");
  EXPECT_EQ(current_group(), "<b>head</b>");
}

}  // namespace
}  // namespace wg
