#include "views/common/session.h"

#include <algorithm>
#include <utility>

#include "capture/analysis/kinds.h"
#include "capture/analysis/search.h"
#include "capture/store/allocations.h"
#include "capture/store/counters.h"
#include "capture/store/paths.h"
#include "capture/store/snapshot_passes.h"
#include "capture/store/source_files.h"
#include "engine/base/error.h"
#include "views/common/profiles.h"
#include "views/common/theme.h"

namespace wg {
namespace {

// The end of the last whole iteration, or else the last pass.
Selection latest_while_live(const OpenCapture& capture) {
  if (capture.reader.complete() || !capture::has_writer(capture.reader.path())) return {};
  const std::vector<capture::Iteration>& all = capture.iterations.all;
  const auto whole = std::find_if(all.rbegin(), all.rend(), [](const capture::Iteration& each) {
    return each.phase != capture::Iteration::Phase::Unfinished;
  });
  return capture.at_pass(whole != all.rend() ? whole->last_pass : capture.timing.whole.passes);
}

std::optional<capture::TimelinePass> longest_of_steady_iteration(const OpenCapture& capture) {
  std::optional<capture::TimelinePass> longest;
  if (capture.steady == nullptr) return longest;
  const auto [start_ns, end_ns] = capture::span_of(capture.timeline, *capture.steady);
  for (size_t lane = 0; lane < capture.timeline.lanes().size(); ++lane) {
    const capture::Queue& queue = capture.timeline.lanes()[lane].queue;
    if (queue.is_host || queue.process != capture.iterations.process) continue;
    const auto pass = capture::longest_pass_in(capture.timeline, lane, start_ns, end_ns);
    if (pass && (!longest || pass->duration_ns > longest->duration_ns)) longest = pass;
  }
  return longest;
}

// The slowest pass; but values are asked for one recording at a time, so where there are any, they are the point.
Selection opening_selection(const OpenCapture& capture, std::optional<size_t> first_fault) {
  if (capture.has_repeats())
    return {std::ranges::max_element(capture.timing.steps, {}, &capture::StepTiming::total_ns)->launch};
  for (const ListedFault& listed : capture.faults) {
    if (listed.seen == ListedFault::Seen::Device && listed.on_timeline) return listed.place;
  }
  if (first_fault && capture.faults[*first_fault].place.launch != 0) return capture.faults[*first_fault].place;
  if (const Selection latest = latest_while_live(capture); latest.launch != 0) return latest;
  const std::vector<Id>& with_values = capture.passes_with_values;
  const auto steady = longest_of_steady_iteration(capture);
  if (steady && (with_values.empty() || std::ranges::binary_search(with_values, steady->id)))
    return {steady->launch, steady->id};
  const Selection first = capture.at_pass(with_values.empty() ? 0 : with_values[0]);
  return first.launch != 0 ? first : capture.at_pass(capture.timing.whole.telling_pass());
}

// The file keeps nothing of an emulation, so its own findings lack these.
void add_emulation_findings(const std::vector<ListedFault>& faults, std::vector<capture::Finding>& findings) {
  constexpr ptrdiff_t kMostFindings = 3;
  for (ptrdiff_t added = 0; const ListedFault& listed : faults) {
    const capture::Fault& fault = listed.fault;
    if (listed.seen != ListedFault::Seen::Emulation || added == kMostFindings) continue;
    findings.insert(findings.begin() + added++,
                    {fault.kind, fault.severity, listed.headline, fault.detail + " " + fault.advice, fault.pass});
  }
}

// A damaged page costs the link, and not the window.
std::optional<capture::PassSlot> nearest(decltype(capture::last_writer) search, const OpenCapture& capture,
                                         const capture::PassSlot& from) {
  try {
    return search(capture.reader, capture.timeline, from);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

OpenCapture::OpenCapture(const std::string& path, const Progress& progress, bool emulates)
    : reader(path),
      timing(capture::analyse_timing(reader, progress)),
      iterations(capture::find_iterations(reader, progress)),
      steady(capture::typical_iteration(iterations)),
      profiles(std::make_shared<Profiles>(*this)),
      findings(capture::list_findings(reader, timing)),
      comparisons(reader),
      program(reader.command("program")),
      has_kinds(capture::has_kinds(reader)),
      has_modules(reader.has_scopes(capture::ScopeKind::Module)),
      has_operators(reader.has_scopes(capture::ScopeKind::Operator)),
      has_stacks(capture::has_stacks(reader) || capture::count_allocations(reader) > 0),
      has_code(capture::has_code(reader)),
      has_counters(capture::has_counters(reader)),
      has_allocations(capture::count_allocations(reader) > 0) {
  reader.for_each_buffer([&](const capture::Buffer& buffer) {
    ++buffer_count;
    buffer_bytes += std::min(buffer.size, INT64_MAX / 2 - buffer_bytes);
  });
  if (timing.typical_run != 0) timeline = capture::Timeline(reader, timing.typical_run, progress);
  list_faults(emulates, progress);
  add_emulation_findings(faults, findings);
  for (const capture::Finding& finding : findings) {
    const auto fault = std::ranges::find_if(faults, [&](const ListedFault& listed) {
      return listed.fault.pass == finding.pass && listed.headline == finding.title;
    });
    evidence.push_back(fault != faults.end() ? fault->place
                                             : Selection{finding.pass == 0 ? 0 : reader.pass(finding.pass).launch,
                                                         finding.pass, finding.slot, finding.moment, finding.element});
  }
  passes_with_values = capture::passes_with_snapshots(reader);
  // An allocation is a buffer too, though no pass may be known to bind it.
  const auto binds = [](const capture::Launch& launch) { return launch.bindings != 0; };
  has_bindings = has_tensors() || (buffer_count > 0 && (!has_allocations || !passes_with_values.empty() ||
                                                        std::ranges::any_of(reader.launches(), binds)));
  kernels = capture::bundle_launches(reader, timing.by_launch, capture::BundleBy::Kernel, SIZE_MAX);
  kernel_ranks.resize(reader.kernels().size() + 1);
  for (size_t rank = 0; rank < kernels.size(); ++rank) {
    for (const Id launch : kernels[rank].launches) kernel_ranks[reader.launch(launch).kernel] = rank;
  }
}

Selection OpenCapture::at_pass(Id pass) const {
  const auto found = timeline.find_pass(pass);
  return found ? Selection{found->launch, pass} : Selection();
}

std::optional<capture::TimelinePass> OpenCapture::on_timeline(const Selection& selection) const {
  if (selection.launch == 0) return std::nullopt;
  const auto own = timeline.find_pass(selection.pass);
  return own ? own : timeline.first_pass_of_launch(selection.launch);
}

Selection OpenCapture::at_label(const capture::LabelPlace& label, const Selection& before) const {
  const auto pass = capture::longest_pass_in(timeline, label.lane, label.start_ns, label.end_ns);
  Selection selection =
      pass ? Selection{pass->launch, has_repeats() ? 0 : pass->id} : Selection{before.launch, before.pass};
  selection.label = label;
  return selection;
}

bool OpenCapture::lies_in(const Selection& selection, const std::optional<TimeRange>& range) const {
  if (!range) return true;
  const auto pass = on_timeline(selection);
  return pass && capture::lies_between(*pass, range->start_ns, range->end_ns);
}

// The interface's own thread asks this and the next, and must outlast a damaged page.
std::optional<capture::Pass> OpenCapture::record_of(Id pass) const {
  try {
    return pass == 0 ? std::nullopt : std::optional(reader.pass(pass));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<capture::Binding> OpenCapture::bindings_of(Id pass) const {
  try {
    return pass == 0 ? std::vector<capture::Binding>() : reader.bindings(reader.pass(pass));
  } catch (const Error&) {
    return {};
  }
}

bool OpenCapture::is_faulty(Id launch, Id pass) const {
  return has_repeats() ? faulty_launches.contains(launch) : faulty_passes.contains(pass);
}

QColor OpenCapture::colour_of(Id launch) const {
  const capture::Launch& record = reader.launch(launch);
  return has_kinds ? kind_colour(reader.group(record.group).kind) : numbered_colour(kernel_ranks[record.kernel]);
}

void Session::set_capture(std::shared_ptr<const OpenCapture> capture) {
  capture_ = std::move(capture);
  history_.assign(1, {});
  position_ = 0;
  range_.reset();
  if (capture_->timing.steps.empty()) return follow_selection();
  select(opening_selection(*capture_, first_fault()));
}

void Session::close_capture() {
  capture_.reset();
  history_.assign(1, {});
  position_ = 0;
  binding_.reset();
  range_.reset();
}

void Session::follow_selection() {
  binding_.reset();
  for (const capture::Binding& binding : capture_->bindings_of(selection().pass)) {
    if (binding.slot == selection().slot) binding_ = binding;
  }
  notify(&View::selection_is_stale_);
}

void Session::select(Selection selection) {
  const capture::StepTiming* timing = capture_->timing.step_of(selection.launch);
  if (timing == nullptr) return;
  if (selection.pass == 0) selection.pass = timing->pass;
  const std::vector<capture::Binding> bindings = capture_->bindings_of(selection.pass);
  if (!selection.slot && !bindings.empty()) {
    const auto written = std::ranges::find(bindings, true, &capture::Binding::written);
    selection.slot = (written == bindings.end() ? bindings.front() : *written).slot;
  }
  if (selection == history_[position_]) return;
  if (history_[position_].launch != 0) ++position_;
  history_.resize(position_);
  history_.push_back(selection);
  follow_selection();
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
  if (selection.element && binding_ && binding_->tensor != 0) reveal("Trace");
}

void Session::show_fault(size_t fault) {
  const ListedFault& listed = capture_->faults[fault];
  if (listed.seen == ListedFault::Seen::Values) return show_element(listed.place);
  // The line that launches a kernel says little of a race inside it.
  if (listed.seen != ListedFault::Seen::Emulation && !listed.source.empty()) return show_line_of_fault(fault);
  select(listed.place);
  reveal("Faults");
}

void Session::show_line_of_fault(size_t fault) {
  const ListedFault& listed = capture_->faults[fault];
  if (!capture_->on_timeline(listed.place)) return show_stack(listed.stack);
  select(listed.place);
  reveal("Source");
}

std::optional<capture::PassSlot> Session::selected_slot() const {
  const auto pass = capture_->timeline.find_pass(selection().pass);
  if (capture_->has_tensors() || !pass || !binding_) return std::nullopt;
  return capture::PassSlot{*pass, *binding_};
}

std::optional<Selection> Session::next_reader() const {
  const auto here = selected_slot();
  const auto there = here ? nearest(capture::next_reader, *capture_, *here) : std::nullopt;
  if (!there) return std::nullopt;
  return capture_->at(*there);
}

std::optional<Selection> Session::writer() const {
  if (!binding_) return std::nullopt;
  if (const auto here = selected_slot()) {
    const auto there = nearest(capture::last_writer, *capture_, *here);
    if (!there) return std::nullopt;
    Selection writer = capture_->at(*there);
    if (there->binding.offset == binding_->offset) writer.element = selection().element;
    return writer;
  }
  const auto use = capture::writer_of(capture_->reader, selection().launch, binding_->slot);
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
    const bool is_from_here = capture_->has_repeats() ? there >= here : listed.place.pass >= selection().pass;
    const bool is_later = selection().fault ? i > selection().fault : is_from_here;
    if (distance > 0 && is_later) return i;
    if (distance < 0 && !is_later) found = i;
  }
  return found;
}

bool Session::can_retrace(int distance) const { return position_ + distance < history_.size(); }

void Session::retrace(int distance) {
  if (!can_retrace(distance)) return;
  position_ += distance;
  follow_selection();
}

std::optional<Selection> Session::stepped(int distance) const {
  if (selection().launch == 0) return std::nullopt;
  if (!capture_->has_repeats()) {
    const Selection next = capture_->at_pass(selection().pass + distance);
    return next.launch == 0 ? std::nullopt : std::optional(next);
  }
  const auto& steps = capture_->timing.steps;
  const capture::StepTiming* here = capture_->timing.step_of(selection().launch);
  const int64_t index = here == nullptr ? -1 : here - steps.data() + distance;
  return index >= 0 && index < std::ssize(steps) ? std::optional(Selection{steps[index].launch}) : std::nullopt;
}

bool Session::can_step(int distance) const { return stepped(distance).has_value(); }

void Session::step(int distance) {
  if (const auto next = stepped(distance)) select(*next);
}

void Session::step_within_kernel(int direction) {
  const auto here = capture_->on_timeline(selection());
  if (!here) return;
  const auto next = capture::next_of_kernel(capture_->reader, capture_->timeline, *here, direction);
  if (!next) return;
  // A step's values are not in the run that the timeline shows.
  Selection target{next->launch, capture_->has_repeats() ? 0 : next->id};
  const std::vector<capture::Binding> bindings = capture_->bindings_of(next->id);
  if (std::ranges::count(bindings, selection().slot, &capture::Binding::slot) > 0) target.slot = selection().slot;
  select(target);
}

void Session::set_range(const std::optional<TimeRange>& range) {
  if (std::exchange(range_, range) != range) notify(&View::range_is_stale_);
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
