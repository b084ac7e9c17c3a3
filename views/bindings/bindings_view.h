// The selected pass's launch values and slots, with links to each tensor's writer and readers.
#pragma once

#include "views/common/jobs.h"
#include "views/common/table.h"

class QHBoxLayout;
class QLabel;

namespace wg {

class ContentOrReason;

std::vector<Column> binding_columns(const OpenCapture& capture);
// Reads the file.
std::vector<Row> binding_rows(const OpenCapture& capture, Id launch, Id pass);

class BindingsView : public View {
 public:
  explicit BindingsView(Session& session);

 protected:
  void capture_changed() override;
  void selection_changed() override;

 private:
  void follow_slot();
  void show_links();
  void show_neighbours();

  TableModel* model_;
  QTreeView* table_;
  ContentOrReason* body_;
  QLabel* launch_;
  QHBoxLayout* links_;
  QLabel* arguments_;
  Id pass_ = 0;  // Whose rows are shown or on their way.
  bool following_ = false;
  Jobs jobs_;
};

}  // namespace wg
