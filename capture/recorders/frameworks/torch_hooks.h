// Follows PyTorch's operators and ranges through its RecordFunction callbacks, which it offers to profilers.
#pragma once

#include <string_view>

#include "capture/recorders/spool/writer.h"

namespace wg::frameworks {

// Either may be null.
struct TorchListener {
  // With the handle of libtorch_cpu.so.
  void (*on_found)(void* library) = nullptr;
  // Told of each record_function range as it opens and closes, on the thread that does so. A range for which it
  // returns true is its own affair, and becomes no scope of an origin.
  bool (*on_range)(std::string_view name, bool is_opening) = nullptr;
};

// Does nothing where PyTorch is not loaded, or is followed already. What cannot be read is said in a notice.
void follow_pytorch(spool::Writer& spool, const TorchListener& listener);
bool is_following_pytorch();

}  // namespace wg::frameworks
