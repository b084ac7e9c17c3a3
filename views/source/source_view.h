// The user's own file with time, memory and faults beside each line, and the stack of the selected pass.
#pragma once

#include "views/common/jobs.h"
#include "views/common/table.h"
#include "views/source/line_notes.h"
#include "views/source/source_text.h"

class QComboBox;
class QLabel;

namespace wg {

class ContentOrReason;

class SourceView : public View {
 public:
  explicit SourceView(Session& session);

  // Shows a stack that is no pass's, such as an allocation's, until the selection next changes.
  void show_stack(Id stack);

 protected:
  void capture_changed() override;
  void range_changed() override;
  void selection_changed() override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  struct ListedStack;
  static ListedStack list_stack(const OpenCapture& capture, const Selection& selection, const Progress& progress);

  QWidget* make_listing();
  void list_files();
  void show_listed(ListedStack listed);
  void show_line(const std::string& file, int line);
  void show_text(const SourceText& source);
  void show_notes();
  void mark_lines();
  void follow_cursor();
  void locate_file();

  NotedFiles noted_;
  std::vector<std::optional<Frame>> frames_;  // Of the stack's rows.
  std::string file_;
  QString origin_;  // Of its text.
  int line_ = 0;
  bool has_text_ = false;
  bool is_following_ = false;

  QComboBox* files_ = nullptr;
  QLabel* provenance_ = nullptr;
  QLabel* fault_ = nullptr;
  CodeEditor* editor_;
  TableModel* stack_;
  QTreeView* stack_table_;
  ContentOrReason* text_body_ = nullptr;
  ContentOrReason* body_ = nullptr;
  Jobs note_jobs_, stack_jobs_, text_jobs_;
};

}  // namespace wg
