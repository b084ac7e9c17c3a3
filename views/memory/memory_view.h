// A buffer's tensors as rectangles over offset and pass order, so that reuse and the peak can be seen. A
// recording has no tensors, and shows its allocations or its bindings instead.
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
class ProgramMemory;

class MemoryView : public View {
 public:
  explicit MemoryView(Session& session);

 protected:
  void capture_changed() override;
  void range_changed() override;
  void selection_changed() override;

 private:
  void show_buffer();
  void show_part(bool is_of_bindings);

  QComboBox* buffer_;
  QLabel* figures_;
  MemoryPlot* plot_;
  BindingMap* bindings_;
  ProgramMemory* program_;
  QWidget* switch_;
  QComboBox* part_;
  bool has_bindings_ = false;
  ContentOrReason* body_;
  std::vector<capture::BufferUse> uses_;
  Jobs jobs_;
};

}  // namespace wg
