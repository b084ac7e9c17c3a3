#include "views/common/session.h"

#include <algorithm>
#include <utility>

#include "capture/analysis/search.h"

namespace wg {

OpenCapture::OpenCapture(const std::string& path, const Progress& progress)
    : reader(path),
      timing(capture::analyse_timing(reader, progress)),
      findings(capture::list_findings(reader, timing)) {
  if (timing.typical_run != 0) timeline = capture::Timeline(reader, timing.typical_run, progress);
  for (const capture::Finding& finding : findings) {
    evidence.push_back(
        {finding.pass == 0 ? 0 : reader.pass(finding.pass).launch, finding.pass, finding.slot, finding.moment});
  }
  for (const capture::Fault& fault : reader.faults()) {
    if (fault.severity == capture::Severity::Fault) faulty_launches.insert(reader.pass(fault.pass).launch);
  }
}

void Session::set_capture(std::shared_ptr<const OpenCapture> capture) {
  capture_ = std::move(capture);
  history_.assign(1, {});
  position_ = 0;
  range_.reset();
  const auto& steps = capture_->timing.steps;
  if (steps.empty()) return notify(&View::selection_is_stale_);
  select({std::ranges::max_element(steps, {}, &capture::StepTiming::total_ns)->launch});
}

const capture::Binding* Session::selected_binding() const {
  if (!selection().slot) return nullptr;
  const auto& bindings = capture_->reader.launch(selection().launch).bindings;
  const auto found = std::ranges::find(bindings, *selection().slot, &capture::Binding::slot);
  return found == bindings.end() ? nullptr : &*found;
}

void Session::select(Selection selection) {
  const capture::StepTiming* timing = capture_->timing.step_of(selection.launch);
  if (timing == nullptr) return;
  if (selection.pass == 0) selection.pass = timing->pass;
  const auto& bindings = capture_->reader.launch(selection.launch).bindings;
  if (!selection.slot && !bindings.empty()) {
    const auto written = std::ranges::find(bindings, true, &capture::Binding::written);
    selection.slot = (written == bindings.end() ? bindings.front() : *written).slot;
  }
  if (selection == history_[position_]) return;
  if (history_[position_].launch != 0) ++position_;
  history_.resize(position_);
  history_.push_back(selection);
  notify(&View::selection_is_stale_);
}

void Session::select_tensor(Id tensor) {
  if (const auto origin = capture::origin_of(capture_->reader, tensor)) select({origin->launch, 0, origin->slot});
}

bool Session::can_retrace(int distance) const { return position_ + distance < history_.size(); }

void Session::retrace(int distance) {
  if (!can_retrace(distance)) return;
  position_ += distance;
  notify(&View::selection_is_stale_);
}

int64_t Session::step_index() const {
  return capture_->timing.step_of(selection().launch) - capture_->timing.steps.data();
}

bool Session::can_step(int distance) const {
  if (selection().launch == 0) return false;
  const int64_t index = step_index() + distance;
  return index >= 0 && index < std::ssize(capture_->timing.steps);
}

void Session::step(int distance) {
  if (can_step(distance)) select({capture_->timing.steps[step_index() + distance].launch});
}

void Session::set_range(const std::optional<TimeRange>& range) {
  range_ = range;
  notify(&View::range_is_stale_);
}

void Session::notify(bool View::*change) {
  for (View* view : views_) {
    view->*change = true;
    if (view->isVisible()) view->catch_up();
  }
  on_selection();
}

View::View(Session& session, const QString& title) : session_(session) {
  setObjectName(title);
  setWindowTitle(title);
  session_.views_.push_back(this);
}

View::~View() { std::erase(session_.views_, this); }

void View::showEvent(QShowEvent* /*event*/) { catch_up(); }

void View::catch_up() {
  if (shown_ != session_.capture()) {
    shown_ = session_.capture();
    range_is_stale_ = selection_is_stale_ = true;
    capture_changed();
  }
  if (std::exchange(range_is_stale_, false)) range_changed();
  if (std::exchange(selection_is_stale_, false)) selection_changed();
}

}  // namespace wg
