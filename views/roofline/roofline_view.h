// Each pass against the device's measured ceilings, beside the figures and counters of the selected one.
#pragma once

#include "capture/analysis/time/roofline.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QLabel;

namespace wg {

class ContentOrReason;
class RooflinePlot;
class TableModel;

class RooflineView : public View {
 public:
  explicit RooflineView(Session& session);

 protected:
  void capture_changed() override;
  void range_changed() override;
  void selection_changed() override;

 private:
  void show_roofline(capture::Roofline roofline, const std::vector<Id>& launches_in_range);
  void explain_absence();

  Jobs jobs_;
  capture::Roofline roofline_;
  std::vector<const capture::Workload*> plotted_;  // For each of the plot's points.
  RooflinePlot* plot_;
  QLabel* basis_;
  QLabel* name_;
  QLabel* note_;
  TableModel* figures_;
  ContentOrReason* body_ = nullptr;
};

}  // namespace wg
