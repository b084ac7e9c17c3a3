// The statistics of one slot in all the passes that come from the same place in a program.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct SlotSample {
  Pass pass;  // Only its id and its queue.
  TensorStats stats;
};

// Of those among the candidates that have this pass's launch, scope and stack, in the candidates' order.
std::vector<SlotSample> read_slot_history(const Reader& reader, const Pass& pass, int64_t slot, Moment moment,
                                          std::span<const Id> candidates, const Progress& progress);

}  // namespace wg::capture
