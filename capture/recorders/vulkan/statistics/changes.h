// What a pass changed in a binding, from the hashes and runs of its blocks before and after.
#pragma once

#include "capture/recorders/vulkan/statistics/blocks.h"

namespace wg::layer {

// A block whose hash differs counts as changed, except for what the code cannot write, for special elements that stayed
// as they were, and for their unchanged neighbours. So ranges are exact where a verdict turns on them.
spool::DeviceChanges compare_blocks(const Blocks& before, const Blocks& after, const spool::CodeUse& use);

}  // namespace wg::layer
