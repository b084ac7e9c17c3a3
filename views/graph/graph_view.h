// Groups as boxes that hold their nodes, joined by tensors and coloured by time, error or faults.
#pragma once

#include "views/common/jobs.h"
#include "views/common/session.h"

class QComboBox;
class QHBoxLayout;
class QLabel;

namespace wg {

class ContentOrReason;
class GraphCanvas;

class GraphView : public View {
 public:
  explicit GraphView(Session& session);

 protected:
  void capture_changed() override;
  void selection_changed() override;
  void changeEvent(QEvent* event) override;

 private:
  void show_colours();

  QComboBox* colour_by_ = nullptr;
  QHBoxLayout* legend_ = nullptr;
  QLabel* size_ = nullptr;
  GraphCanvas* canvas_;
  ContentOrReason* body_ = nullptr;
  Jobs jobs_;
};

}  // namespace wg
