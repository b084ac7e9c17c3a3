// The driver's calls that put work other than a kernel on a stream.
#pragma once

#include <cupti.h>

#include <optional>

#include "capture/recorders/spool/operations.h"

namespace wg::cuda_recorder {

struct StreamOperation {
  CUstream stream = nullptr;
  spool::Operation::Kind kind = spool::Operation::Kind::Transfer;
  const char* name = nullptr;  // "a copy"
};

// Nothing for a call that gives the stream no work.
std::optional<StreamOperation> stream_operation_of(CUpti_CallbackId id, const CUpti_CallbackData& call);

}  // namespace wg::cuda_recorder
