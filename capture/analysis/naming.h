// Names for kernels: their callers' for those that came with none, and the user's own.
#pragma once

#include <string>

namespace wg::capture {

// "kernel_1234abcd" becomes "upsample_1234abcd", for the function of the user's that first launched it.
void name_kernels_for_callers(const std::string& path);

// Every kernel of a recording or a trace that has the name, or that short name. Returns how many there were.
size_t rename_kernel(const std::string& path, const std::string& name, const std::string& new_name);

}  // namespace wg::capture
