// The selected element at each node of the group that writes it.
#pragma once

#include "views/common/jobs.h"
#include "views/common/table.h"

class QLabel;

namespace wg {

class ContentOrReason;

class TraceView : public View {
 public:
  explicit TraceView(Session& session);

 protected:
  void selection_changed() override;

 private:
  TableModel* model_;
  QTreeView* table_;
  QLabel* subject_ = nullptr;
  ContentOrReason* body_ = nullptr;
  Jobs jobs_;
};

}  // namespace wg
