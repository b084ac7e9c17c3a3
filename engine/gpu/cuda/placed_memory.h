// Device memory at addresses that the caller chooses, so that another process's pointers stay true.
#pragma once

#include "engine/gpu/cleanup.h"
#include "engine/gpu/cuda/cuda.h"

namespace wg::cuda {

// Maps the pages that the ranges touch, until the cleanup. Returns false where some of the addresses are taken.
bool map_at(int device, std::vector<AddressRange> ranges, Cleanup& cleanup);

}  // namespace wg::cuda
