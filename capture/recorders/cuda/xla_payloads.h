// Reads what XLA attaches to its NVTX ranges, through NVTX's payload extension.
#pragma once

#include "capture/recorders/frameworks/xla.h"

struct nvtxEventAttributes_v2;

namespace wg::cuda_recorder {

// Empty for an event that has none of XLA's schemas.
frameworks::XlaPayload xla_payload_of(const nvtxEventAttributes_v2* event);

}  // namespace wg::cuda_recorder
