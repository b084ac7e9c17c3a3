// Bulk copies between a box of a tensor and shared memory, and the instructions that write tensor maps.
#pragma once

#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {

// cp.async.bulk.tensor, once its direction has been taken.
void lower_tensor_copy(Lowering& at, bool loads);
void lower_tensor_map(Lowering& at);

}  // namespace wg::emulator::ptx
