#include "app/desktop/workspace.h"

#include <QApplication>
#include <QDockWidget>
#include <QScrollArea>
#include <utility>

#include "app/desktop/empty_views.h"
#include "engine/base/text.h"
#include "views/bindings/bindings_view.h"
#include "views/code/code_view.h"
#include "views/common/tab_strip.h"
#include "views/common/widgets.h"
#include "views/compare/compare_view.h"
#include "views/debug/debug_view.h"
#include "views/faults/error_view.h"
#include "views/faults/faults_view.h"
#include "views/flame/flame_view.h"
#include "views/graph/graph_view.h"
#include "views/groups/groups_view.h"
#include "views/memory/memory_view.h"
#include "views/pass/pass_view.h"
#include "views/ranks/ranks_view.h"
#include "views/replay/replay_view.h"
#include "views/roofline/roofline_view.h"
#include "views/source/source_view.h"
#include "views/summary/summary_view.h"
#include "views/tensor/tensor_view.h"
#include "views/tiles/tiles_view.h"
#include "views/timeline/timeline_view.h"
#include "views/trace/origin_view.h"
#include "views/trace/trace_view.h"
#include "views/tuning/tuning_view.h"

namespace wg {
namespace {

std::pair<QString, QWidget*> page_of(View* view) { return {view->windowTitle(), view}; }

}  // namespace

Workspace::Workspace(Session& session, const QString& program)
    : session_(session),
      tabs_(new StripTabs),
      ranks_(new RanksView(session)),
      replay_(new ReplayView(session, program)),
      source_(new SourceView(session)),
      last_used_(tabs_) {
  setWindowFlags(Qt::Widget);
  for (View* view : std::initializer_list<View*>{
           new SummaryView(session),
           source_,
           new GraphView(session),
           new TensorView(session),
           new CodeView(session),
           replay_,
           new DebugView(session),
           new MemoryView(session),
           ranks_,
           new RooflineView(session),
           new FaultsView(session),
           new ErrorView(session),
           new CompareView(session),
           new TilesView(session),
       }) {
    tabs_->addTab(view, view->windowTitle());
  }
  setCentralWidget(tabs_);
  strips_.emplace_back(tabs_->strip(), tabs_);

  auto* lanes = new QScrollArea;
  lanes->setWidgetResizable(true);
  lanes->setWidget(new TimelineView(session, [this] { fit_timeline(); }));
  timeline_ = make_dock({{"Timeline", lanes}, page_of(new FlameView(session))}, make_range_note());
  groups_ = make_dock({page_of(new GroupsView(session))});
  bindings_ =
      make_dock({page_of(new BindingsView(session)), page_of(new PassView(session)), page_of(new TraceView(session)),
                 page_of(new OriginView(session)), page_of(new TuningView(session))});
  strips_.back().first->setObjectName("dock tabs");
  for (const auto& [strip, owner] : strips_)
    connect(strip, &QTabBar::tabBarClicked, this, [this, used = owner] { last_used_ = used; });
  // A click gives the focus to a table or a plot, and the focus also moves when what had it is hidden.
  connect(qApp, &QApplication::focusChanged, this, [this](const QWidget* before, const QWidget* now) {
    if (before != nullptr && !before->isVisible()) return;
    for (const auto& [strip, owner] : strips_) {
      if (now != nullptr && now->underMouse() && owner->isAncestorOf(now)) last_used_ = owner;
    }
  });
  setCorner(Qt::BottomLeftCorner, Qt::LeftDockWidgetArea);
  reset_layout();
}

// The tabs are the dock's heading, and so cost no height. It drags and floats the dock; the View menu closes it.
QDockWidget* Workspace::make_dock(const std::vector<std::pair<QString, QWidget*>>& pages, QWidget* beside_tabs) {
  auto* dock = new QDockWidget(pages.front().first, this);
  dock->setObjectName(pages.front().first + " dock");
  auto* stack = new QStackedWidget;
  auto* strip = new TabStrip(true);
  for (const auto& [title, page] : pages) {
    stack->addWidget(page);
    strip->addTab(title);
  }
  connect(strip, &QTabBar::currentChanged, stack, &QStackedWidget::setCurrentIndex);
  dock->setWidget(stack);
  auto* heading = new QWidget;
  auto* row = new QHBoxLayout(heading);
  row->setContentsMargins(0, 0, 8, 0);
  row->addWidget(strip);
  row->addStretch();
  if (beside_tabs != nullptr) row->addWidget(beside_tabs);
  dock->setTitleBarWidget(heading);
  strips_.emplace_back(strip, dock);
  return dock;
}

QWidget* Workspace::make_range_note() {
  range_note_ = new QWidget;
  range_note_->setObjectName("range note");
  auto* row = new QHBoxLayout(range_note_);
  row->setContentsMargins({});
  row->addWidget(range_text_ = make_label({}));
  row->addWidget(make_link("Clear range", [this] { session_.set_range({}); }));
  range_note_->hide();
  return range_note_;
}

void Workspace::show_state() {
  const std::optional<TimeRange>& range = session_.range();
  range_note_->setVisible(range.has_value());
  if (range) range_text_->setText("The views show a range of " + qs(format_duration(range->end_ns - range->start_ns)));
  if (!session_.capture() || dimmed_for_.lock() == session_.capture()) return;
  dimmed_for_ = session_.capture();
  for (const auto& [strip, owner] : strips_) {
    for (int tab = 0; tab < strip->count(); ++tab) strip->dim(tab, why_empty(strip->tabText(tab), *session_.capture()));
  }
  tabs_->fit_tabs();
}

void Workspace::toggle_maximised() {
  if (std::exchange(maximised_, nullptr) != nullptr) {
    tabs_->show();
    restoreState(saved_layout_);
    return;
  }
  saved_layout_ = saveState();
  maximised_ = last_used_->isVisible() && !last_used_->isWindow() ? last_used_ : tabs_;
  for (const auto& [strip, owner] : strips_) owner->setVisible(owner == maximised_);
}

void Workspace::reset_layout() {
  maximised_ = nullptr;
  tabs_->show();
  for (const auto& [dock, area] : {std::pair{timeline_, Qt::TopDockWidgetArea},
                                   {groups_, Qt::LeftDockWidgetArea},
                                   {bindings_, Qt::BottomDockWidgetArea}}) {
    dock->setFloating(false);
    addDockWidget(area, dock);
    dock->show();
  }
  resizeDocks({groups_}, {width() * 36 / 100}, Qt::Horizontal);
  // Its headings and up to six slots, which a matmul with quantised weights and a bias has.
  resizeDocks({bindings_}, {std::clamp(height() / 5, line_height() * 5, line_height() * 10)}, Qt::Vertical);
  fit_timeline();
}

void Workspace::fit_timeline() {
  if (maximised_ != nullptr) return;
  const int lanes = timeline_->findChild<QWidget*>("Timeline")->minimumHeight() + line_height() + 4;
  const int least = line_height() * 5;
  resizeDocks({timeline_}, {std::clamp(lanes, least, std::max(least, height() * 3 / 10))}, Qt::Vertical);
}

void Workspace::showEvent(QShowEvent* /*event*/) {
  if (std::exchange(laid_out_, true)) return;
  restoreState(saved_layout_) ? fit_timeline() : reset_layout();
}

void Workspace::reveal(const QString& title) {
  for (const auto& [strip, owner] : strips_) {
    for (int tab = 0; tab < strip->count(); ++tab) {
      if (strip->tabText(tab) != title) continue;
      // The lower dock only adds to what a tab shows.
      const bool is_aside = owner == bindings_;
      if (maximised_ != nullptr && maximised_ != owner && !is_aside) toggle_maximised();
      strip->setCurrentIndex(tab);
      if (!is_aside) last_used_ = owner;
      if (maximised_ != nullptr) return;
      owner->show();
      owner->raise();
    }
  }
}

QStringList Workspace::tab_titles() const {
  QStringList titles;
  for (int i = 0; i < tabs_->count(); ++i) titles << tabs_->widget(i)->windowTitle();
  return titles;
}

}  // namespace wg
