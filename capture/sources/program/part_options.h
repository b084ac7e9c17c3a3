// Which part of a long job `record` is to keep.
#pragma once

#include <optional>

#include "capture/recorders/spool/part.h"

namespace wg::capture {

struct PartOptions {
  spool::PartRequest request;  // with times that count from the start of the recording
  std::optional<int64_t> last_ns;
};

}  // namespace wg::capture
