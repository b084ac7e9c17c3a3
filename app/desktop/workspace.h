// The views of an open capture, in docks around a set of tabs.
#pragma once

#include <QMainWindow>

#include "views/common/session.h"

class QTabBar;
class QTabWidget;

namespace wg {

class ReplayView;

class Workspace : public QMainWindow {
 public:
  // `program` is the path of `warpglass`.
  Workspace(Session& session, const QString& program);

  ReplayView& replay() const { return *replay_; }

  // Brings the tab or dock of that title to the front.
  void reveal(const QString& title);
  QStringList tab_titles() const;
  QList<QAction*> dock_actions() const;

  // Sizes follow the window's, so the layout is applied when the workspace is first shown.
  void restore_layout(const QByteArray& state) { saved_layout_ = state; }
  QByteArray layout_state() const { return laid_out_ && !is_maximised_ ? saveState() : saved_layout_; }
  void reset_layout();
  // Hides the docks, so that the tabs have the whole window, or brings them back.
  void toggle_maximised();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  QDockWidget* make_dock(const QString& title, QWidget* content);
  QDockWidget* make_tabbed_dock(const std::vector<View*>& views);
  int line_height() const { return fontMetrics().height() + 6; }
  void fit_timeline();

  QTabWidget* tabs_;
  ReplayView* replay_;
  QTabBar* dock_tabs_ = nullptr;
  QDockWidget* timeline_;
  QDockWidget* groups_;
  QDockWidget* bindings_;
  QByteArray saved_layout_;
  bool laid_out_ = false;
  bool is_maximised_ = false;
};

}  // namespace wg
