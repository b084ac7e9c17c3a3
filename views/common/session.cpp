#include "views/common/session.h"

#include <algorithm>
#include <utility>

#include "capture/analysis/faults.h"
#include "capture/analysis/search.h"

namespace wg {

OpenCapture::OpenCapture(const std::string& path, const Progress& progress)
    : reader(path),
      timing(capture::analyse_timing(reader, progress)),
      findings(capture::list_findings(reader, timing)),
      comparisons(reader) {
  if (timing.typical_run != 0) timeline = capture::Timeline(reader, timing.typical_run, progress);
  for (const capture::Fault& fault : reader.faults()) {
    const Id launch = reader.pass(fault.pass).launch;
    faults.push_back({fault,
                      capture::headline(reader, fault),
                      {launch, fault.pass, fault.slot, fault.moment, fault.element, faults.size()}});
    if (fault.severity == capture::Severity::Fault) faulty_launches.insert(launch);
  }
  for (const capture::Finding& finding : findings) {
    const auto fault = std::ranges::find_if(faults, [&](const ListedFault& listed) {
      return listed.fault.pass == finding.pass && listed.headline == finding.title;
    });
    evidence.push_back(fault != faults.end() ? fault->place
                                             : Selection{finding.pass == 0 ? 0 : reader.pass(finding.pass).launch,
                                                         finding.pass, finding.slot, finding.moment, finding.element});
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

void Session::point_at(std::optional<int64_t> element) {
  if (std::exchange(history_[position_].element, element) != element) notify(&View::selection_is_stale_);
}

void Session::show_element(const Selection& selection) {
  select(selection);
  reveal("Tensor");
  const capture::Binding* binding = selected_binding();
  if (selection.element && binding != nullptr && binding->tensor != 0) reveal("Trace");
}

std::optional<Selection> Session::writer() const {
  const capture::Binding* binding = selected_binding();
  if (binding == nullptr) return std::nullopt;
  const auto use = capture::writer_of(capture_->reader, selection().launch, binding->slot);
  if (!use) return std::nullopt;
  return Selection{.launch = use->launch, .slot = use->slot, .element = selection().element};
}

std::optional<size_t> Session::first_fault() const {
  for (size_t i = 0; capture_ && i < capture_->faults.size(); ++i) {
    if (capture_->faults[i].fault.severity == capture::Severity::Fault) return i;
  }
  return std::nullopt;
}

std::optional<size_t> Session::adjacent_fault(int distance) const {
  if (selection().launch == 0) return std::nullopt;
  const capture::StepTiming* here = capture_->timing.step_of(selection().launch);
  std::optional<size_t> found;
  for (size_t i = 0; i < capture_->faults.size(); ++i) {
    const ListedFault& listed = capture_->faults[i];
    const capture::StepTiming* there = capture_->timing.step_of(listed.place.launch);
    if (listed.fault.severity != capture::Severity::Fault || there == nullptr || i == selection().fault) continue;
    const bool is_later = selection().fault ? i > selection().fault : there >= here;
    if (distance > 0 && is_later) return i;
    if (distance < 0 && !is_later) found = i;
  }
  return found;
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
