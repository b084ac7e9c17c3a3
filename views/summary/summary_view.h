// The capture at a glance: its headline figures, where the time goes, and findings that link to their evidence.
#pragma once

#include "capture/analysis/time/bottlenecks.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QVBoxLayout;

namespace wg {

class SummaryView : public View {
 public:
  explicit SummaryView(Session& session);

 protected:
  void capture_changed() override;

 private:
  void add_figures();
  void add_breakdown();
  void add_kernels();
  void add_explanation();
  void add_findings();
  void show_bottlenecks(const std::vector<capture::Bottleneck>& bottlenecks);
  void add_details();

  Jobs jobs_;
  QVBoxLayout* page_;
  QVBoxLayout* bottlenecks_ = nullptr;  // Filled by a job, so that opening does not wait for it.
};

}  // namespace wg
