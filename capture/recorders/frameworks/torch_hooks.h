// Follows PyTorch's operators and ranges through its RecordFunction callbacks, which it offers to profilers.
#pragma once

#include <string_view>

#include "capture/recorders/frameworks/torch_inputs.h"
#include "capture/recorders/spool/writer.h"

namespace wg::frameworks {

// Each may be null.
struct TorchListener {
  // With the handle of libtorch_cpu.so.
  void (*on_found)(void* library) = nullptr;
  // Told of each record_function range as it opens and closes, on the thread that does so. A range for which it
  // returns true is its own affair, and becomes no scope of an origin.
  bool (*on_range)(std::string_view name, bool is_opening) = nullptr;
  // Told of every forward operator, with its RecordFunction, whose outputs are then kept for the second. With these,
  // follow_operators() has no effect. They are not called where the layout is unknown.
  void (*on_operator_start)(const void* record, std::string_view name, const TorchLayout& layout) = nullptr;
  void (*on_operator_end)(const void* record, const TorchLayout& layout) = nullptr;
  // Around each operator of torch.distributed. The first waits for the other ranks, to make a communicator.
  void (*on_collective)(std::string_view name, bool is_beginning) = nullptr;
};

// Does nothing where PyTorch is not loaded, or is followed already. What cannot be read is said in a notice.
void follow_pytorch(spool::Writer& spool, const TorchListener& listener);
bool is_following_pytorch();
// While this is off, operators run as fast as without a recorder. Ranges are still followed.
void follow_operators(bool is_on);

}  // namespace wg::frameworks
