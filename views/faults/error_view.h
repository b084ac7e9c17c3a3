// Each group's local and accumulated error along the passes, on a logarithmic scale.
#pragma once

#include "views/common/session.h"

class QCPItemStraightLine;
class QCustomPlot;
class QHBoxLayout;
class QLabel;

namespace wg {

class ContentOrReason;

class ErrorView : public View {
 public:
  explicit ErrorView(Session& session);

 protected:
  void capture_changed() override;
  void range_changed() override;
  void selection_changed() override;
  void changeEvent(QEvent* event) override;

 private:
  void fill_plot();
  void select_near(double step);
  double step_of(Id launch) const;

  std::vector<capture::LaunchComparison> in_range_;
  QCustomPlot* plot_;
  QCPItemStraightLine* cursor_;
  QHBoxLayout* legend_ = nullptr;
  QLabel* readout_ = nullptr;
  ContentOrReason* body_ = nullptr;
};

}  // namespace wg
