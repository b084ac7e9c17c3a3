// What all the views share: the open capture, the one selection with its history, and the range of time that filters.
#pragma once

#include <QWidget>
#include <set>

#include "capture/analysis/findings.h"
#include "capture/analysis/memory/neighbours.h"
#include "capture/analysis/profile/label_places.h"
#include "capture/analysis/time/iterations.h"
#include "capture/analysis/values/coverage.h"
#include "capture/analysis/values/references.h"

namespace wg {

using capture::Id;

struct Selection {
  Id launch = 0;
  Id pass = 0;                  // Left at 0, the one that stands for the launch's step, or else its first.
  std::optional<int64_t> slot;  // Left out, the first that the launch writes.
  capture::Moment moment = capture::Moment::After;
  std::optional<int64_t> element;  // A flat index into what the slot holds.
  std::optional<size_t> fault;     // The one of OpenCapture::faults that led here.
  // What the pass stands for, if anything: one of its scopes, from the outermost, one of its user's frames, from the
  // innermost, or a label of the timeline.
  std::optional<size_t> scope_depth;
  std::optional<size_t> frame;
  std::optional<capture::LabelPlace> label;

  bool operator==(const Selection&) const = default;
};

struct TimeRange {
  double start_ns = 0;
  double end_ns = 0;

  // Without the passes that only touch its ends.
  static TimeRange inside(int64_t start_ns, int64_t end_ns) { return {double(start_ns) + 0.25, double(end_ns) - 0.25}; }
  bool operator==(const TimeRange&) const = default;
};

class Profiles;

struct ListedFault {
  // What it is seen in: a tensor's values, a kernel's emulation, the device's failure or hang, or a refused allocation.
  enum class Seen { Values, Emulation, Device, Memory };

  capture::Fault fault;
  std::string headline;
  Selection place;  // Its launch is 0 where it is no pass's.
  Seen seen = Seen::Values;
  Id stack = 0;
  std::string scope;   // "layers.3.mlp › aten::sqrt"
  std::string source;  // "model.py:41"
  bool is_backward = false;
  std::vector<std::pair<const char*, std::string>> facts;  // Under their headings.
  std::optional<capture::TimelinePass> on_timeline;
};

// "NaN", "illegal address".
QString kind_of(const ListedFault& listed);

// A capture and the analyses that the views paint from. Immutable, so jobs share it freely.
struct OpenCapture {
  // Reads the file, so it belongs in a job. Emulating the kernels adds their races and overruns to the faults.
  explicit OpenCapture(const std::string& path, const Progress& progress = no_progress, bool emulates = false);

  // Whether the same work was run several times. The selection is then a step, and otherwise a single pass.
  bool has_repeats() const { return timing.has_repeats; }
  // Whether bindings are tensors with names and shapes, and not mere ranges of buffers.
  bool has_tensors() const { return !reader.tensors().empty(); }
  // Whether it names a program that can be recorded again.
  bool has_program() const { return !program.empty(); }
  // Whether there are kernels with inputs, which have not been emulated yet.
  bool could_emulate() const { return has_code && !passes_with_values.empty() && emulation.empty(); }
  // What times are shown from: the start of the run that is shown, or in a single run, as `warpglass passes` prints
  // them.
  int64_t origin_ns() const { return has_repeats() ? timeline.start_ns() : 0; }
  // A pass of the timeline. Its launch is 0 where there is no such pass.
  Selection at_pass(Id pass) const;
  Selection at(const capture::PassSlot& place) const { return {place.pass.launch, place.pass.id, place.binding.slot}; }
  // Where the selection lies on the timeline. A step lies in the run that is shown.
  std::optional<capture::TimelinePass> on_timeline(const Selection& selection) const;
  // The label with its longest pass. Where it has none, the pass stays that of `before`.
  Selection at_label(const capture::LabelPlace& label, const Selection& before) const;
  // With no range, everything does.
  bool lies_in(const Selection& selection, const std::optional<TimeRange>& range) const;
  // Both are empty where the pass cannot be read.
  std::optional<capture::Pass> record_of(Id pass) const;
  std::vector<capture::Binding> bindings_of(Id pass) const;
  bool is_faulty(Id launch, Id pass) const;
  // By the kind of its group, or where there are no kinds, by its kernel.
  QColor colour_of(Id launch) const;

  capture::Reader reader;
  capture::Timing timing;
  capture::Timeline timeline;
  capture::Iterations iterations;
  const capture::Iteration* steady = nullptr;  // The typical one, if there is one.
  std::shared_ptr<Profiles> profiles;
  std::vector<capture::Finding> findings;
  std::vector<Selection> evidence;  // For each finding; its launch is 0 where there is none.
  std::vector<ListedFault> faults;  // With the warnings and notes, earliest first.
  int64_t unlisted_faults = 0;
  capture::Coverage coverage;
  std::string emulation;  // How much was emulated, as a sentence. Empty unless that was asked for.
  std::set<Id> faulty_launches;
  capture::Comparisons comparisons;
  std::vector<std::string> program;
  bool has_kinds = false;
  bool has_modules = false;
  bool has_operators = false;
  bool has_stacks = false;
  bool has_code = false;
  bool has_counters = false;
  bool has_allocations = false;
  bool has_bindings = false;
  int64_t buffer_count = 0;
  int64_t buffer_bytes = 0;
  std::set<Id> faulty_passes;
  std::vector<Id> passes_with_values;    // In order.
  std::vector<capture::Bundle> kernels;  // Slowest first.
  std::vector<size_t> kernel_ranks;      // By kernel id, places among those.

 private:
  // In listed_faults.cpp.
  void list_faults(bool emulates, const Progress& progress);
};

// The engine has a wg::View too, and the two must not share their symbols.
inline namespace widgets {
class View;
}

class Session {
 public:
  // Null until a capture is open.
  const std::shared_ptr<const OpenCapture>& capture() const { return capture_; }
  void set_capture(std::shared_ptr<const OpenCapture> capture);
  // Only once the views are gone.
  void close_capture();

  // Its launch is 0 only in a capture with no passes.
  const Selection& selection() const { return history_[position_]; }
  const std::optional<capture::Binding>& selected_binding() const { return binding_; }
  void select(Selection selection);
  void select_tensor(Id tensor);
  // Changes the element alone, which adds nothing to the history.
  void point_at(std::optional<int64_t> element);
  // Selects, and brings the element's values and its trace to the front.
  void show_element(const Selection& selection);
  // One of OpenCapture::faults: its element where it has one, and otherwise its line.
  void show_fault(size_t fault);
  void show_line_of_fault(size_t fault);
  // The same element, as the pass that wrote the selected tensor left it.
  std::optional<Selection> writer() const;
  // Where bindings are ranges of buffers, the next pass that may read the selected one.
  std::optional<Selection> next_reader() const;

  // Places in OpenCapture::faults, of faults proper. A distance of 1 is the next after the selection.
  std::optional<size_t> first_fault() const;
  std::optional<size_t> adjacent_fault(int distance) const;

  // Through the history: -1 is Back.
  bool can_retrace(int distance) const;
  void retrace(int distance);
  // Through the passes, in order of execution.
  bool can_step(int distance) const;
  void step(int distance);
  // To the next pass of the same kernel, or with a direction of -1, the one before, if there is one.
  void step_within_kernel(int direction);

  const std::optional<TimeRange>& range() const { return range_; }
  void set_range(const std::optional<TimeRange>& range);

  // The window sets these: the first follows the selection, the second brings the view of that title to the front, and
  // the third sets up the capture's own run with some more flags.
  std::function<void()> on_selection = [] {};
  std::function<void(const QString& title)> reveal = [](const QString& /*title*/) {};
  std::function<void(const QStringList& flags)> rerun = [](const QStringList& /*flags*/) {};
  // Brings Source to the front, at a stack that need be no pass's.
  std::function<void(Id stack)> show_stack = [](Id /*stack*/) {};
  // Opens the capture again with its kernels emulated.
  std::function<void()> emulate = [] {};

 private:
  friend View;
  void notify(bool View::*change);
  void follow_selection();
  std::optional<Selection> stepped(int distance) const;
  std::optional<capture::PassSlot> selected_slot() const;

  std::shared_ptr<const OpenCapture> capture_;
  std::vector<Selection> history_{1};
  size_t position_ = 0;
  std::optional<capture::Binding> binding_;  // Of the selection.
  std::optional<TimeRange> range_;
  std::vector<View*> views_;
};

// A view hears of changes only while it is on screen, and catches up when it is shown.
class widgets::View : public QWidget {
 public:
  View(Session& session, const QString& title);
  ~View() override;

 protected:
  // A new capture is followed by the other two.
  virtual void capture_changed() {}
  virtual void range_changed() {}
  virtual void selection_changed() {}

  Session& session() const { return session_; }
  // As of the last capture_changed(), so that a hidden view's rows never meet another capture's ids.
  const std::shared_ptr<const OpenCapture>& shown() const { return shown_; }
  void showEvent(QShowEvent* event) override;

 private:
  friend Session;
  void catch_up();

  Session& session_;
  std::shared_ptr<const OpenCapture> shown_;
  bool range_is_stale_ = false;
  bool selection_is_stale_ = false;
};

}  // namespace wg
