// The passes and copies that led to the selected element, back to its first cause.
#pragma once

#include "views/common/jobs.h"
#include "views/common/table.h"

class QLabel;

namespace wg {

class ContentOrReason;

class OriginView : public View {
 public:
  explicit OriginView(Session& session);

 protected:
  void selection_changed() override;

 private:
  TableModel* model_;
  QTreeView* table_;
  QLabel* summary_ = nullptr;
  ContentOrReason* body_ = nullptr;
  Jobs jobs_;
};

}  // namespace wg
