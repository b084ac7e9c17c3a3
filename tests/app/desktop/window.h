// The real window, and the clicks and keys that its tests drive it with.
#pragma once

#include <QTabBar>
#include <QTabWidget>
#include <QTableView>
#include <QTest>
#include <QTreeView>

#include "app/desktop/main_window.h"
#include "tests/views/support.h"
#include "views/common/widgets.h"

namespace wg {

inline void click(QWidget* widget, QPoint point = {}) {
  ASSERT_TRUE(widget->isVisible() && widget->isEnabled());
  QTest::mouseClick(widget, Qt::LeftButton, {}, point);
  settle();
}

inline void click_cell(QAbstractItemView* view, int row, int column) {
  const QModelIndex index = view->model()->index(row, column);
  ASSERT_TRUE(index.isValid());
  view->scrollTo(index);
  click(view->viewport(), view->visualRect(index).center());
}

class Window : public WindowTest {
 protected:
  Window() {
    window.resize(1366, 768);
    window.show();
    EXPECT_TRUE(QTest::qWaitForWindowActive(&window));
  }

  void open_small(bool keep_bytes = true) {
    write_small_capture(folder / "small.wgcap", keep_bytes);
    window.open(qs(folder / "small.wgcap"));
    settle();
  }

  void press(Qt::Key key, Qt::KeyboardModifiers modifiers = {}) {
    QTest::keyClick(window.windowHandle(), key, modifiers);
    settle();
  }

  void click_tab(const QString& title) {
    auto* tabs = window.findChild<QTabWidget*>();
    click(tabs->tabBar(), tabs->tabBar()->tabRect(tabs->indexOf(named(window, title))).center());
  }

  void click_link(const QString& view, const QString& text) {
    // A layout shows a new widget one turn of the loop later.
    QCoreApplication::processEvents();
    for (QPushButton* link : named(window, view)->findChildren<QPushButton*>()) {
      if (link->isVisible() && link->text() == text) return click(link);
    }
    FAIL() << "no link " << text.toStdString();
  }

  QTreeView* table_of(const QString& view) { return named(window, view)->findChild<QTreeView*>(); }
  std::string current_group() {
    return table_of("Groups")->currentIndex().siblingAtColumn(1).data().toString().toStdString();
  }

  std::string readout() {
    auto* label = named<QLabel>(window, "readout");
    EXPECT_TRUE(eventually([&] { return !label->text().endsWith("= "); }));
    return label->text().toStdString();
  }

  std::string read_cell(int row, int column) {
    click_cell(named<QTableView>(window, "values"), row, column);
    return readout();
  }

  MainWindow window{{WG_PROGRAM, WG_SAMPLES, qs(folder / "captures")}};
};

}  // namespace wg
