// The statistics of one slot in all the passes that come from the same place in a program.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

struct SlotSample {
  Pass pass;  // Only its id and its queue.
  TensorStats stats;
};

// Of the passes with this one's launch, scope and stack, in order.
std::vector<SlotSample> read_slot_history(const Reader& reader, const Pass& pass, int64_t slot, Moment moment);

}  // namespace wg::capture
