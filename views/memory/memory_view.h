// A buffer's tensors as rectangles over offset and pass order, so that reuse and the peak can be seen.
#pragma once

#include "capture/analysis/buffer_use.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QComboBox;
class QLabel;

namespace wg {

class ContentOrReason;
class MemoryPlot;

class MemoryView : public View {
 public:
  explicit MemoryView(Session& session);

 protected:
  void capture_changed() override;
  void selection_changed() override;

 private:
  void show_buffer();

  QComboBox* buffer_;
  QLabel* figures_;
  MemoryPlot* plot_;
  ContentOrReason* body_;
  std::vector<capture::BufferUse> uses_;
  Jobs jobs_;
};

}  // namespace wg
