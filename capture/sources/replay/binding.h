// Fits a compiled kernel, the captured one or an edit, to the slots of a captured pass.
#pragma once

#include "capture/sources/replay/scene.h"
#include "engine/gpu/foreign.h"

namespace wg::capture {

struct Bound {
  ForeignLaunch launch;  // Its ranges name regions in the place of buffers.
  // Whether it asks a binding for its length, so that a longer one would change what it does.
  bool measures_bindings = false;
};

// Both throw where the code takes something that the pass did not have.
Bound bind_spirv(const Scene& scene, std::string binary);
// The PTX gives the kernel's name and block size. It may be empty.
Bound bind_cubin(const Scene& scene, std::string cubin, const std::string& ptx);

}  // namespace wg::capture
