// The capture at a glance: its headline figures, where the time goes, and findings that link to their evidence.
#pragma once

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
  void add_details();

  QVBoxLayout* page_;
};

}  // namespace wg
