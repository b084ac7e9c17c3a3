// The variants that the selected group's kernel was chosen from, with their times, and why the winner won.
#pragma once

#include "capture/store/tuning.h"
#include "views/common/jobs.h"
#include "views/common/table.h"

class QLabel;

namespace wg {

class ContentOrReason;

class TuningView : public View {
 public:
  explicit TuningView(Session& session);

 protected:
  void capture_changed() override;
  void selection_changed() override;

 private:
  void show_tuning(const capture::TunedGroup& tuning);
  void show_no_choice();

  std::optional<std::vector<capture::TunedGroup>> tunings_;  // Once they are read.
  TableModel* variants_;
  QTreeView* table_;
  QLabel* why_ = nullptr;
  QLabel* details_ = nullptr;
  ContentOrReason* body_ = nullptr;
  Jobs jobs_;
};

}  // namespace wg
