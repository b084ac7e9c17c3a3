// Opens NVIDIA's libraries at run time. It uses nothing else of the engine, since the CUDA recorder takes it into
// other programs.
#pragma once

#include <string>

namespace wg::nvidia {

// A handle for dlsym, or null where it is not installed.
void* open_driver();

// The toolkit's lib<name>.so: the one that the process has loaded, or else from $CUDA_HOME, the loader's path or
// /usr/local/cuda. One that is too new for the driver is taken only where there is no other.
void* open_toolkit_library(const std::string& name);

}  // namespace wg::nvidia
