#include "views/timeline/timeline_view.h"

#include <QAction>
#include <QApplication>
#include <QMouseEvent>
#include <QToolTip>

#include "views/common/widgets.h"

namespace wg {
namespace {

constexpr double kShortestSpanNs = 20;

}  // namespace

TimelineView::TimelineView(Session& shared, std::function<void()> height_changed)
    : View(shared, "Timeline"),
      height_changed_(std::move(height_changed)),
      // What cannot be read is not drawn, and the other views say why.
      iteration_jobs_([](const QString& /*message*/) {}),
      scope_jobs_([](const QString& /*message*/) {}),
      label_jobs_([](const QString& /*message*/) {}) {
  setFocusPolicy(Qt::WheelFocus);
  setAttribute(Qt::WA_OpaquePaintEvent);
  const auto add = [this](const QString& text, const char* keys, const std::function<void()>& act) {
    addAction(text, QKeySequence(keys), this, act)->setShortcutContext(Qt::WidgetShortcut);
  };
  add("Zoom to fit", "Home", [this] { fit(); });
  add("Zoom to a steady iteration", "I", [this] { show_iteration(shown()->steady); });
  add("Zoom to the selection", "End", [this] { close_in(false); });
  add("Zoom to the pass and the host's call", "Shift+End", [this] { close_in(true); });
  add("Show all depths, or fold them", "E", [this] {
    const bool unfolds = !std::ranges::all_of(lanes_, &LaneState::is_unfolded);
    for (LaneState& lane : lanes_) lane.is_unfolded = unfolds;
    place_bands();
    height_changed_();
  });
  add("Make the selection the range", "R", [this] {
    if (const auto span = selected_span()) session().set_range(TimeRange::inside(span->first, span->second));
  });
  add("Clear range", "Esc", [this] { session().set_range({}); });
  make_saveable(this, "timeline.png");
}

void TimelineView::capture_changed() {
  for (Jobs* jobs : {&scope_jobs_, &label_jobs_}) jobs->cancel();
  lanes_.assign(shown()->timeline.lanes().size(), {});
  iteration_spans_.clear();
  scopes_.clear();
  scopes_asked_ = {};
  has_too_many_for_scopes_ = false;
  place_bands();
  height_changed_();
  // What is selected at the start is of the steady iteration, or else is a fault or has values.
  const std::optional<size_t> own = shown()->iterations.holding(session().selection().pass);
  show_iteration(own && shown()->steady != nullptr ? &shown()->iterations.all[*own] : shown()->steady);
  iteration_jobs_.start(
      [capture = shown()](const Progress& progress) {
        std::vector<std::pair<int64_t, int64_t>> spans;
        for (const capture::Iteration& iteration : capture->iterations.all) {
          progress("Placing the iterations", 0, 0);
          spans.push_back(capture::span_of(capture->timeline, iteration));
        }
        return spans;
      },
      [this](std::vector<std::pair<int64_t, int64_t>> spans) {
        iteration_spans_ = std::move(spans);
        update();
      });
}

void TimelineView::selection_changed() {
  update();
  if (stays_in_place_) return;
  const Selection& selection = session().selection();
  const double length_ns = visible_.end_ns - visible_.start_ns;
  if (const auto& label = selection.label) {
    unfold_to(Band::Kind::Labels, label->lane, label->depth);
    const bool is_in_sight = double(label->end_ns) > visible_.start_ns && double(label->start_ns) < visible_.end_ns;
    if (!is_in_sight || x_of(double(label->end_ns)) - x_of(double(label->start_ns)) < 20)
      frame(label->start_ns, label->end_ns, 2);
    return;
  }
  const auto pass = shown()->on_timeline(selection);
  if (!pass) return;
  if (selection.scope_depth && has_scope_rows()) {
    unfold_to(Band::Kind::Scopes, pass->lane, static_cast<int>(*selection.scope_depth));
  } else {
    scroll_to_pass();
  }
  if (!capture::lies_between(*pass, visible_.start_ns, visible_.end_ns))
    show_span(double(pass->start_ns) - length_ns / 3, length_ns);
}

void TimelineView::show_span(double start_ns, double length_ns) {
  const auto first_ns = static_cast<double>(shown()->timeline.start_ns());
  const double whole_ns = std::max(double(shown()->timeline.end_ns()) - first_ns, kShortestSpanNs);
  length_ns = std::clamp(length_ns, kShortestSpanNs, whole_ns);
  visible_.start_ns = first_ns + std::clamp(start_ns - first_ns, 0.0, whole_ns - length_ns);
  visible_.end_ns = visible_.start_ns + length_ns;
  load_scopes();
  update();
}

void TimelineView::fit() { show_span(0, INFINITY); }

void TimelineView::show_iteration(const capture::Iteration* iteration) {
  if (iteration == nullptr) return fit();
  const auto [start_ns, end_ns] = capture::span_of(shown()->timeline, *iteration);
  end_ns > start_ns ? frame(start_ns, end_ns, 0.02) : fit();
}

// Of the selected label or scope, or else of the pass.
std::optional<std::pair<int64_t, int64_t>> TimelineView::selected_span() const {
  const Selection& selection = session().selection();
  if (selection.label) return std::pair(selection.label->start_ns, selection.label->end_ns);
  const auto pass = shown()->on_timeline(selection);
  if (!pass) return std::nullopt;
  const auto rows = scopes_.find(shown()->timeline.lanes()[pass->lane].number);
  if (selection.scope_depth && rows != scopes_.end() && *selection.scope_depth < rows->second.size()) {
    const std::vector<capture::ScopeSpan>& row = rows->second[*selection.scope_depth];
    const auto next = std::ranges::upper_bound(row, pass->start_ns, {}, &capture::ScopeSpan::start_ns);
    if (next != row.begin() && std::prev(next)->end_ns >= pass->start_ns)
      return std::pair(std::prev(next)->start_ns, std::prev(next)->end_ns);
  }
  return std::pair(pass->start_ns, pass->start_ns + pass->duration_ns);
}

void TimelineView::close_in(bool with_call) {
  const Selection& selection = session().selection();
  const auto pass = shown()->on_timeline(selection);
  if (const auto call = with_call && pass ? shown()->timeline.call_of(*pass) : std::nullopt) {
    return frame(std::min(pass->start_ns, call->start_ns), std::max(pass->start_ns + pass->duration_ns, call->end_ns),
                 0.25);
  }
  if (const auto span = selected_span())
    frame(span->first, span->second, selection.label || selection.scope_depth ? 0.1 : 3);
}

// The margin on either side is a share of the span.
void TimelineView::frame(int64_t start_ns, int64_t end_ns, double margin) {
  const double length_ns = std::max(double(end_ns - start_ns), kShortestSpanNs);
  show_span(double(start_ns) - margin * length_ns, (1 + 2 * margin) * length_ns);
}

void TimelineView::zoom(double factor, double x) {
  const double length_ns = std::max((visible_.end_ns - visible_.start_ns) / factor, kShortestSpanNs);
  show_span(time_at(x) - (x - gutter_) / viewport().pixels * length_ns, length_ns);
}

void TimelineView::pan(double pixels) { show_span(time_at(gutter_ + pixels), visible_.end_ns - visible_.start_ns); }

bool TimelineView::event(QEvent* event) {
  // The ruler stays in sight as the lanes are scrolled.
  if (event->type() == QEvent::Move) update();
  if (event->type() != QEvent::ToolTip) return View::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  QToolTip::showText(help->globalPos(), plain_tooltip(tooltip_at(help->pos())), this);
  return true;
}

void TimelineView::wheelEvent(QWheelEvent* event) {
  const QPoint turn = event->angleDelta();
  if (event->position().x() < gutter_) {
    event->ignore();
  } else if (event->modifiers().testFlag(Qt::ShiftModifier) || std::abs(turn.x()) > std::abs(turn.y())) {
    pan(-turn.x() - turn.y());
  } else {
    zoom(std::pow(1.3, turn.y() / 120.0), event->position().x());
  }
}

void TimelineView::keyPressEvent(QKeyEvent* event) {
  const double x = underMouse() ? mapFromGlobal(QCursor::pos()).x() : width() / 2.0;
  switch (event->key()) {
    case Qt::Key_W: return zoom(1.3, x);
    case Qt::Key_S: return zoom(1 / 1.3, x);
    case Qt::Key_A: return pan(-80);
    case Qt::Key_D: return pan(80);
    default: View::keyPressEvent(event);
  }
}

void TimelineView::mousePressEvent(QMouseEvent* event) { pressed_at_ = event->position(); }

void TimelineView::mouseMoveEvent(QMouseEvent* event) {
  const double x = event->position().x();
  if (event->buttons().testFlag(Qt::MiddleButton)) {
    pan(std::exchange(pressed_at_, event->position()).x() - x);
  } else if (event->buttons().testFlag(Qt::LeftButton) &&
             (dragged_ || std::abs(x - pressed_at_.x()) >= QApplication::startDragDistance())) {
    dragged_ = TimeRange{time_at(std::min(x, pressed_at_.x())), time_at(std::max(x, pressed_at_.x()))};
    update();
  }
}

void TimelineView::mouseReleaseEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton) return;
  const bool is_ignored = std::exchange(ignores_release_, false);
  if (dragged_) return session().set_range(std::exchange(dragged_, {}));
  if (is_ignored) return;
  if (const std::optional<Hit> hit = hit_at(event->position())) return hit->choose();
  if (event->position().x() >= gutter_) return session().set_range({});
  if (const Band* band = band_at(event->position().y()); band != nullptr && band->folds)
    set_unfolded(band->lane, !lanes_[band->lane].is_unfolded);
}

void TimelineView::mouseDoubleClickEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton) return mousePressEvent(event);
  // The release that follows would select whatever the zoom has brought under the pointer.
  ignores_release_ = true;
  const std::optional<Hit> hit = hit_at(event->position());
  if (hit) frame(hit->start_ns, hit->end_ns, band_at(event->position().y())->kind == Band::Kind::Work ? 1 : 0.02);
}

}  // namespace wg
