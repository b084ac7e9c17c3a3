// Fits a compiled kernel, the captured one or an edit, to the slots of a captured pass.
#pragma once

#include "capture/sources/replay/scene.h"
#include "capture/sources/replay/shader_prints.h"
#include "engine/gpu/foreign.h"

namespace wg::capture {

struct BoundBuffers {
  ForeignLaunch launch;  // Its ranges name regions in the place of buffers.
  // Whether it asks a binding for its length, so that a longer one would change what it does.
  bool measures_bindings = false;
  std::optional<ShaderPrints> prints;  // The launch has the code that does not print.
};

// Both throw where the code takes something that the pass did not have.

// `prefers_names` is for a language whose bindings the program's own compiler may have numbered otherwise.
BoundBuffers bind_spirv(const Scene& scene, std::string binary, bool prefers_names);
// The PTX of the edit and of the original tell whether the block or the parameters have changed. Either may be empty.
BoundBuffers bind_cubin(const Scene& scene, std::string cubin, const std::string& ptx, const std::string& original_ptx);

}  // namespace wg::capture
