#include "views/debug/debug_view.h"

#include <QAction>
#include <QComboBox>
#include <QLineEdit>
#include <QScrollBar>
#include <QTreeView>

#include "engine/base/error.h"
#include "views/code/code_editor.h"
#include "views/common/widgets.h"

namespace wg {

using namespace debugger;

struct DebugView::Thread : DebuggedThread {
  std::shared_ptr<DebuggedPass> pass;
};

void DebugView::capture_changed() { pass_id_ = 0; }

void DebugView::selection_changed() {
  const Selection& selection = session().selection();
  const auto& binding = session().selected_binding();
  std::optional<std::pair<int64_t, int64_t>> element;
  if (binding && binding->written && selection.element && selection.moment == capture::Moment::After)
    element = {binding->slot, *selection.element};
  if (selection.pass == pass_id_ && (!element || element == element_) && pass_id_ != 0) return;

  if (std::exchange(pass_id_, selection.pass) != selection.pass) {
    pass_.reset();
    breakpoints_.clear();
  }
  element_ = element;
  for (Jobs* jobs : {&thread_jobs_, &step_jobs_, &state_jobs_, &link_jobs_}) jobs->cancel();
  thread_.reset();
  if (pass_id_ == 0) return body_->show_reason("This capture has no passes.", "Summary says why.");
  body_->show_reason("Starting the emulator…");
  open({.element = element});
}

// A long thread is shown from its start at once, while the rest of it is emulated.
void DebugView::open(const Wish& wish, bool is_whole) {
  constexpr size_t kFirstInstructions = 20'000;
  const auto work = [capture = shown(), id = pass_id_, known = pass_, wish, is_whole](const Progress& progress) {
    const auto pass = known ? known : std::make_shared<DebuggedPass>(capture->reader, id);
    const ThreadChoice choice{wish.thread, wish.element, wish.level, is_whole ? kMostInstructions : kFirstInstructions};
    return std::make_shared<Thread>(Thread{debug_thread(capture->reader, *pass, choice, progress), pass});
  };
  thread_jobs_.start(work, [this, wish, is_whole](const std::shared_ptr<Thread>& thread) {
    // The user may have stepped on since the first part was shown.
    const bool keeps_position =
        is_whole && thread_ && thread_->trace.thread == thread->trace.thread && position_ != 0 && !wish.moment;
    show_thread(thread, wish, keeps_position);
    if (is_whole || thread->trace.is_whole()) return;
    remark_->setText("Emulating the rest of the thread…");
    Wish rest = wish;
    rest.thread = thread->trace.thread;
    open(rest, true);
  });
}

void DebugView::show_thread(std::shared_ptr<const Thread> thread, const Wish& wish, bool keeps_position) {
  if (pass_ != thread->pass) shown_file_.reset();
  thread_ = std::move(thread);
  pass_ = thread_->pass;
  thread_box_->setText(qs(format_position(pass_->runner.position_of(thread_->trace.thread))));
  level_->setCurrentIndex(static_cast<int>(wish.level.value_or(pass_->best_level())));
  level_->setEnabled(pass_->best_level() == Level::Source);
  first_nan_->setEnabled(thread_->first_nan.has_value());
  remark_->setText(qs(describe_outcome(*pass_, *thread_)));
  body_->show_content();
  if (keeps_position) return go_to(position_);
  go_to(wish.moment ? step_holding(thread_->steps, thread_->trace.index_at(*wish.moment)) : thread_->store.value_or(0));
}

void DebugView::take_typed_thread() try {
  if (pass_)
    open({.thread = pass_->runner.thread_at(parse_position(thread_box_->text().trimmed().toStdString())),
          .level = level()});
} catch (const Error& error) {
  remark_->setText(as_sentence(error.what()));
}

Level DebugView::level() const { return static_cast<Level>(level_->currentIndex()); }

Clock DebugView::moment() const { return thread_->trace.clock_before(thread_->index_before(position_)); }

void DebugView::move(Move how, int direction) {
  if (thread_) go_to(debugger::move(thread_->steps, position_, how, direction, breakpoints_));
}

void DebugView::go_to(size_t position) {
  position_ = std::min(position, thread_->steps.size());
  show_line();
  step_jobs_.start([thread = thread_, at = position_](
                       const Progress&) { return step_rows(*thread->pass, thread->trace, thread->steps, at); },
                   [this](StepRows listed) {
                     links_ = std::move(listed.links);
                     step_->set_rows(std::move(listed.rows));
                   });
  // The values of the step before must not pass for this one's.
  variables_table_->setEnabled(false);
  state_jobs_.start(
      [thread = thread_, at = position_](const Progress& progress) {
        State state = state_before(thread->pass->runner, thread->trace, thread->index_before(at), progress);
        std::vector<Row> rows = variable_rows(*thread->pass, state);
        return std::pair(std::move(rows), std::move(state));
      },
      [this](std::pair<std::vector<Row>, State> found) {
        lanes_ = std::move(found.second.lanes);
        variable_count_ = found.second.variables.size();
        show_variables(std::move(found.first));
      });
}

void DebugView::show_variables(std::vector<Row> rows) {
  QScrollBar* scroll = variables_table_->verticalScrollBar();
  const int scrolled = scroll->value();
  variables_->set_rows(std::move(rows));
  for (int row = 0; row < variables_->rowCount(); ++row) {
    const QModelIndex index = variables_->index(row, 0);
    if (expanded_.contains(index.data().toString())) variables_table_->expand(index);
  }
  variables_table_->doItemsLayout();
  scroll->setValue(scrolled);
  variables_table_->setEnabled(true);
}

void DebugView::show_line() {
  const std::vector<Step>& steps = thread_->steps;
  if (steps.empty()) return body_->show_reason("This thread runs no instruction.");
  const bool is_end = position_ == steps.size();
  const Step& step = is_end ? steps.back() : steps[position_];
  const Text& text = pass_->texts.text_of(step.line);
  if (std::exchange(shown_file_, step.line.file) != step.line.file) {
    QStringList lines;
    for (const std::string& line : text.lines) lines << qs(line);
    editor_->set_code(qs(text.stage),
                      lines.isEmpty() ? "The capture does not hold " + qs(text.name) + "." : lines.join('\n'));
    show_breakpoints();
  }
  editor_->mark_lines(is_end ? std::vector<int>() : std::vector{pass_->texts.number_of(step.line)}, true);

  QStringList parts{is_end ? QString("After the last of %1 steps").arg(steps.size())
                           : QString("Step %1 of %2").arg(position_ + 1).arg(steps.size())};
  if (!is_end) {
    QStringList calls;
    for (const std::string& frame : call_stack(*pass_, step)) calls << qs(frame);
    parts << "in " + calls.join(", from ");
  }
  if (text.is_from_disk) parts << "the file as it is now";
  place_->setText(parts.join("  ·  "));
}

void DebugView::toggle_breakpoint() {
  if (!thread_ || !shown_file_) return;
  const Line line = pass_->texts.line_at(*shown_file_, editor_->current_line());
  if (breakpoints_.erase(line) == 0) breakpoints_.insert(line);
  show_breakpoints();
}

void DebugView::show_breakpoints() {
  std::map<int, LineNote> notes;
  for (const Line& line : breakpoints_) {
    if (line.file == shown_file_) notes[pass_->texts.number_of(line)] = {{"●"}, "Breakpoint", LineNote::Tone::Alarming};
  }
  editor_->set_notes(std::move(notes));
}

void DebugView::follow(const ValueLink& link) {
  if (link.maker) return go_to(step_holding(thread_->steps, *link.maker));
  if (!link.load) return;
  const MemoryUse use = thread_->trace.instructions[*link.load].memory;
  link_jobs_.start(
      [thread = thread_, index = *link.load, use](const Progress& progress) {
        return last_write(thread->pass->runner, thread->trace, index, use.space, use.address, progress);
      },
      [this, use](const std::optional<Moment>& write) {
        if (write) return open({.thread = write->thread, .moment = write->clock, .level = level()}, true);
        const auto element =
            use.space == emulator::Space::Global ? element_at(pass_->captured, use.address) : std::nullopt;
        if (!element) return remark_->setText("No thread of this workgroup had written there.");
        // It was there before the pass.
        const Selection& here = session().selection();
        session().show_element(
            {here.launch, here.pass, element->slot->binding.slot, capture::Moment::Before, element->index});
      });
}

DebugView::DebugView(Session& shared)
    : View(shared, "Debug"),
      thread_jobs_([this](const QString& message) {
        thread_ ? remark_->setText(as_sentence(message)) : body_->show_reason(as_sentence(message));
      }),
      step_jobs_([this](const QString& message) { remark_->setText(as_sentence(message)); }),
      state_jobs_([this](const QString& message) { remark_->setText(as_sentence(message)); }),
      link_jobs_([this](const QString& message) { remark_->setText(as_sentence(message)); }) {
  make_column(this)->addWidget(body_ = new ContentOrReason(make_content()));
  connect(level_, &QComboBox::activated, this, [this] {
    if (thread_) open({.thread = thread_->trace.thread, .moment = moment(), .level = level()}, true);
  });
  connect(first_nan_, &QAction::triggered, this, [this] {
    if (thread_ && thread_->first_nan) go_to(*thread_->first_nan);
  });
  connect(variables_table_, &QTreeView::doubleClicked, this, [this](const QModelIndex& index) {
    const bool is_lane = index.parent().isValid() && static_cast<size_t>(index.parent().row()) < variable_count_;
    if (is_lane && thread_) open({.thread = lanes_.at(index.row()), .moment = moment(), .level = level()}, true);
  });
}

}  // namespace wg
