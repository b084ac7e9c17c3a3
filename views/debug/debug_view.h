// Steps one thread of the selected pass, forward and back, with its source, variables, lanes and shared memory.
#pragma once

#include "views/common/jobs.h"
#include "views/debug/debug_rows.h"

class QComboBox;
class QHBoxLayout;
class QLabel;
class QLineEdit;

namespace wg {

class CodeEditor;
class ContentOrReason;

class DebugView : public View {
 public:
  explicit DebugView(Session& session);

 protected:
  void capture_changed() override;
  void selection_changed() override;

 private:
  // Immutable, so jobs share it.
  struct Thread;
  // Which thread to open, and where.
  struct Wish {
    std::optional<emulator::ThreadId> thread;  // Left out, the writer of `element`, or else the first.
    std::optional<std::pair<int64_t, int64_t>> element;
    std::optional<debugger::Clock> moment;
    std::optional<debugger::Level> level;
  };

  void make_controls(QHBoxLayout* bar);
  QWidget* make_content();
  void open(const Wish& wish, bool is_whole = false);
  void show_thread(std::shared_ptr<const Thread> thread, const Wish& wish, bool keeps_position);
  void take_typed_thread();
  debugger::Level level() const;
  debugger::Clock moment() const;

  void go_to(size_t position);
  void move(debugger::Move how, int direction);
  void toggle_breakpoint();
  void follow(const ValueLink& link);
  void show_line();
  void show_breakpoints();
  void show_variables(std::vector<Row> rows);

  Id pass_id_ = 0;
  std::optional<std::pair<int64_t, int64_t>> element_;
  std::shared_ptr<debugger::DebuggedPass> pass_;
  std::shared_ptr<const Thread> thread_;
  size_t position_ = 0;
  std::optional<uint32_t> shown_file_;
  std::set<debugger::Line> breakpoints_;
  std::vector<ValueLink> links_;
  std::vector<emulator::ThreadId> lanes_;
  size_t variable_count_ = 0;
  std::set<QString> expanded_;

  QLineEdit* thread_box_ = nullptr;
  QComboBox* level_ = nullptr;
  QAction* first_nan_ = nullptr;
  QLabel* place_ = nullptr;
  QLabel* remark_ = nullptr;
  CodeEditor* editor_ = nullptr;
  TableModel* variables_ = nullptr;
  QTreeView* variables_table_ = nullptr;
  TableModel* step_ = nullptr;
  ContentOrReason* body_ = nullptr;
  Jobs thread_jobs_, step_jobs_, state_jobs_, link_jobs_;
};

}  // namespace wg
