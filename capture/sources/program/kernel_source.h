// Keeps the file that a recorded CUDA kernel was compiled from, where its cubin names one: CUDA C++ or Triton's Python.
#pragma once

#include "capture/store/writer.h"

namespace wg::capture {

// As the stage "source". A file that is gone, or has changed in size since it was compiled, is left out.
void keep_kernel_source(Writer& writer, Id kernel, std::string_view cubin, const std::string& symbol);

}  // namespace wg::capture
