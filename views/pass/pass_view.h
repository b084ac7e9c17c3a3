// The selected pass's own facts, from its queue to the host's call that submitted it, and all of its launch values.
#pragma once

#include "views/common/jobs.h"
#include "views/common/table.h"

namespace wg {

class ContentOrReason;

class PassView : public View {
 public:
  explicit PassView(Session& session);

 protected:
  void capture_changed() override { pass_ = 0; }
  void selection_changed() override;

 private:
  TableModel* facts_;
  TableModel* arguments_;
  ContentOrReason* body_ = nullptr;
  ContentOrReason* arguments_body_ = nullptr;
  Id pass_ = 0;
  Jobs jobs_;
};

}  // namespace wg
