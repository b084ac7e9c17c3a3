// The selected pass's kernel in an editor. It is replayed beside the original, and the verdict is listed below.
#pragma once

#include <QTemporaryDir>

#include "views/common/jobs.h"
#include "views/common/table.h"
#include "views/replay/edits.h"
#include "views/setup/child.h"

class QLabel;
class QLineEdit;
class QPushButton;

namespace wg {

class CodeEditor;
class ContentOrReason;

class ReplayView : public View {
 public:
  ReplayView(Session& session, const QString& program);
  ~ReplayView() override;

  bool can_run() const { return !edit_.stage.isEmpty() && !running(); }
  bool running() const { return child_.running(); }
  // With `opens_values`, the result opens in a window of its own.
  void run(bool opens_values = false);
  void stop() { child_.stop(); }

  // Also when it is shown or hidden.
  std::function<void()> on_state = [] {};

 protected:
  void capture_changed() override { kernel_ = 0; }
  void selection_changed() override;
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  bool keep_edit(bool even_unchanged);
  void show_edit(Edit edit);
  QStringList arguments(bool with_source) const;
  void show_result(const Child::Result& result);
  void show_lines(std::vector<Row> rows);
  void show_state();
  void save_as();

  QString program_;
  CodeEditor* editor_;
  QLineEdit* grid_;
  QPushButton* run_;
  QPushButton* revert_;
  QPushButton* values_;
  QLabel* status_;
  TableModel* lines_;
  QTreeView* table_;
  ContentOrReason* body_;
  Edit edit_;
  Id kernel_ = 0;
  Id pass_ = 0;
  bool takes_focus_ = false;  // Once the editor has its text.
  QTemporaryDir results_;
  int result_count_ = 0;
  Child child_;
  Jobs jobs_;
};

}  // namespace wg
