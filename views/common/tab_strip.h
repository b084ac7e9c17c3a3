// A row of tabs that close up when there is little room, and are dimmed while their views have nothing to show.
#pragma once

#include <QTabBar>
#include <QTabWidget>

class QToolButton;

namespace wg {

class TabStrip : public QTabBar {
 public:
  // As a dock's heading, it is lower and bold.
  explicit TabStrip(bool is_heading);

  // The reason is the tab's tooltip. An empty one undims it.
  void dim(int tab, const QString& reason);
  bool is_dimmed(int tab) const { return !tabToolTip(tab).isEmpty(); }
  QSize minimumTabSizeHint(int tab) const override;

 protected:
  QSize tabSizeHint(int tab) const override;
  void paintEvent(QPaintEvent* event) override;

 private:
  bool is_heading_;
};

// Tabs for which there is no room go into a menu: the dimmed ones first, and never the current one.
class StripTabs : public QTabWidget {
 public:
  StripTabs();

  TabStrip* strip() const { return strip_; }
  void fit_tabs();

 protected:
  void resizeEvent(QResizeEvent* event) override;

 private:
  TabStrip* strip_;
  QToolButton* more_;
};

}  // namespace wg
