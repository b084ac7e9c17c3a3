// A buffer's tensors as rectangles over offset and pass order, so that reuse and the peak can be seen. A
// recording has no tensors, and shows its bindings instead.
#pragma once

#include "capture/analysis/memory/buffer_use.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QComboBox;
class QLabel;

namespace wg {

class BindingMap;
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
  BindingMap* bindings_;
  ContentOrReason* body_;
  std::vector<capture::BufferUse> uses_;
  Jobs jobs_;
};

}  // namespace wg
