#include "app/desktop/workspace.h"

#include <QDockWidget>
#include <QScrollArea>
#include <QTabBar>
#include <QTabWidget>
#include <utility>

#include "views/bindings/bindings_view.h"
#include "views/code/code_view.h"
#include "views/common/widgets.h"
#include "views/compare/compare_view.h"
#include "views/debug/debug_view.h"
#include "views/faults/error_view.h"
#include "views/faults/faults_view.h"
#include "views/graph/graph_view.h"
#include "views/groups/groups_view.h"
#include "views/memory/memory_view.h"
#include "views/pass/pass_view.h"
#include "views/replay/replay_view.h"
#include "views/roofline/roofline_view.h"
#include "views/summary/summary_view.h"
#include "views/tensor/tensor_view.h"
#include "views/tiles/tiles_view.h"
#include "views/timeline/timeline_view.h"
#include "views/trace/origin_view.h"
#include "views/trace/trace_view.h"
#include "views/tuning/tuning_view.h"

namespace wg {

Workspace::Workspace(Session& session, const QString& program)
    : tabs_(new QTabWidget), replay_(new ReplayView(session, program)) {
  setWindowFlags(Qt::Widget);
  for (View* view : std::initializer_list<View*>{
           new SummaryView(session), new GraphView(session), new TensorView(session), new CodeView(session), replay_,
           new DebugView(session), new MemoryView(session), new RooflineView(session), new FaultsView(session),
           new ErrorView(session), new CompareView(session), new TilesView(session)}) {
    tabs_->addTab(view, view->windowTitle());
  }
  setCentralWidget(tabs_);

  auto* lanes = new QScrollArea;
  lanes->setWidgetResizable(true);
  lanes->setWidget(new TimelineView(session, [this] { fit_timeline(); }));
  timeline_ = make_dock("Timeline", lanes);
  groups_ = make_dock("Groups", new GroupsView(session));
  bindings_ = make_tabbed_dock({new BindingsView(session), new PassView(session), new TraceView(session),
                                new OriginView(session), new TuningView(session)});
  setCorner(Qt::BottomLeftCorner, Qt::LeftDockWidgetArea);
  reset_layout();
}

QDockWidget* Workspace::make_dock(const QString& title, QWidget* content) {
  auto* dock = new QDockWidget(title, this);
  dock->setObjectName(title + " dock");
  dock->setWidget(content);
  // A bare heading drags and floats the dock as the usual bar does; the View menu closes it.
  QLabel* heading = make_label(title, "heading");
  heading->setContentsMargins(8, 4, 8, 3);
  heading->setIndent(0);
  dock->setTitleBarWidget(heading);
  return dock;
}

// The tabs take the heading's place, and so cost no height.
QDockWidget* Workspace::make_tabbed_dock(const std::vector<View*>& views) {
  auto* pages = new QStackedWidget;
  dock_tabs_ = new QTabBar;
  dock_tabs_->setObjectName("dock tabs");
  dock_tabs_->setProperty("look", "heading");
  dock_tabs_->setDrawBase(false);
  for (View* view : views) {
    pages->addWidget(view);
    dock_tabs_->addTab(view->windowTitle());
  }
  connect(dock_tabs_, &QTabBar::currentChanged, pages, &QStackedWidget::setCurrentIndex);
  QDockWidget* dock = make_dock(views.front()->windowTitle(), pages);
  auto* heading = new QWidget;
  make_column(heading)->addWidget(dock_tabs_, 0, Qt::AlignLeft);
  const std::unique_ptr<QWidget> plain_heading(dock->titleBarWidget());
  dock->setTitleBarWidget(heading);
  return dock;
}

void Workspace::toggle_maximised() {
  if (std::exchange(is_maximised_, !is_maximised_)) {
    restoreState(saved_layout_);
    return;
  }
  saved_layout_ = saveState();
  for (QDockWidget* dock : {timeline_, groups_, bindings_}) dock->hide();
}

void Workspace::reset_layout() {
  is_maximised_ = false;
  for (const auto& [dock, area] : {std::pair{timeline_, Qt::TopDockWidgetArea},
                                   {groups_, Qt::LeftDockWidgetArea},
                                   {bindings_, Qt::BottomDockWidgetArea}}) {
    dock->setFloating(false);
    addDockWidget(area, dock);
    dock->show();
  }
  resizeDocks({groups_}, {width() * 38 / 100}, Qt::Horizontal);
  // Its headings and six slots, which a matmul with quantised weights and a bias has.
  resizeDocks({bindings_}, {std::max(line_height() * 10, height() / 5)}, Qt::Vertical);
  fit_timeline();
}

void Workspace::fit_timeline() {
  const int lanes = timeline_->findChild<QWidget*>("Timeline")->minimumHeight();
  resizeDocks({timeline_},
              {std::clamp(lanes + line_height() + 4, line_height() * 4, std::max(line_height() * 4, height() * 2 / 5))},
              Qt::Vertical);
}

void Workspace::showEvent(QShowEvent* /*event*/) {
  if (std::exchange(laid_out_, true)) return;
  restoreState(saved_layout_) ? fit_timeline() : reset_layout();
}

void Workspace::reveal(const QString& title) {
  if (const qsizetype tab = tab_titles().indexOf(title); tab >= 0) tabs_->setCurrentIndex(static_cast<int>(tab));
  auto* dock = findChild<QDockWidget*>(title + " dock");
  for (int tab = 0; tab < dock_tabs_->count(); ++tab) {
    if (dock_tabs_->tabText(tab) != title) continue;
    dock_tabs_->setCurrentIndex(tab);
    dock = bindings_;
  }
  if (dock != nullptr) {
    dock->show();
    dock->raise();
  }
}

QStringList Workspace::tab_titles() const {
  QStringList titles;
  for (int i = 0; i < tabs_->count(); ++i) titles << tabs_->widget(i)->windowTitle();
  return titles;
}

QList<QAction*> Workspace::dock_actions() const {
  return {timeline_->toggleViewAction(), groups_->toggleViewAction(), bindings_->toggleViewAction()};
}

}  // namespace wg
