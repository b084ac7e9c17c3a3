// How the memory plan fills each buffer over the steps of a run.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

struct BufferUse {
  Id buffer = 0;
  std::vector<Id> tensors;
  int64_t total_bytes = 0;  // What its tensors would need with no reuse.
  int64_t peak_bytes = 0;   // The most that are live at one step,
  int64_t peak_step = 0;    // and the first such step.
};

// The buffers that hold tensors. The one that saves the most by reuse comes first.
std::vector<BufferUse> list_buffer_use(const Reader& reader);

}  // namespace wg::capture
