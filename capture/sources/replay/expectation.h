// The tensors that the user expects a replayed kernel to write.
#pragma once

#include "capture/sources/replay/scene.h"

namespace wg::capture {

struct Expectation {
  std::string path;
  size_t slot = 0;  // Among the scene's.
  Tensor values;    // In the type in which the slot is read. They may stand for only its start.
  Shape strides;    // In elements, of their places in the slot.
};

// Each of `given` is "FILE.npy" or "SLOT=FILE.npy". Throws where a file fits no output, or several.
std::vector<Expectation> read_expectations(const Scene& scene, const std::vector<std::string>& given);

}  // namespace wg::capture
