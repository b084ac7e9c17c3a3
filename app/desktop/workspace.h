// The views of an open capture, in docks around a set of tabs.
#pragma once

#include <QMainWindow>

#include "views/common/session.h"

class QLabel;

namespace wg {

class RanksView;
class ReplayView;
class SourceView;
class StripTabs;
class TabStrip;

class Workspace : public QMainWindow {
 public:
  // `program` is the path of `warpglass`.
  Workspace(Session& session, const QString& program);

  RanksView& ranks() const { return *ranks_; }
  ReplayView& replay() const { return *replay_; }
  SourceView& source() const { return *source_; }

  // Brings the tab or dock of that title to the front.
  void reveal(const QString& title);
  QStringList tab_titles() const;
  QList<QDockWidget*> docks() const { return {timeline_, groups_, bindings_}; }
  // Dims the tabs that have nothing to show, and says what the range is.
  void show_state();

  // Sizes follow the window's, so the layout is applied when the workspace is first shown.
  void restore_layout(const QByteArray& state) { saved_layout_ = state; }
  QByteArray layout_state() const { return laid_out_ && maximised_ == nullptr ? saveState() : saved_layout_; }
  void reset_layout();
  // Gives the whole window to the tabs or the dock that was last used, or brings the others back.
  void toggle_maximised();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  QDockWidget* make_dock(const std::vector<std::pair<QString, QWidget*>>& pages, QWidget* beside_tabs = nullptr);
  QWidget* make_range_note();
  int line_height() const { return fontMetrics().height() + 6; }
  void fit_timeline();

  Session& session_;
  StripTabs* tabs_;
  RanksView* ranks_;
  ReplayView* replay_;
  SourceView* source_;
  std::vector<std::pair<TabStrip*, QWidget*>> strips_;  // Each with the tabs or the dock that it heads.
  QWidget* range_note_ = nullptr;
  QLabel* range_text_ = nullptr;
  QDockWidget* timeline_;
  QDockWidget* groups_;
  QDockWidget* bindings_;
  QWidget* last_used_;
  QWidget* maximised_ = nullptr;
  std::weak_ptr<const OpenCapture> dimmed_for_;
  QByteArray saved_layout_;
  bool laid_out_ = false;
};

}  // namespace wg
