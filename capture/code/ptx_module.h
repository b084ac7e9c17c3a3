// Cuts a PTX module, which may hold hundreds of kernels, down to one.
#pragma once

#include <string>
#include <string_view>

namespace wg::capture {

// The module without its other kernels. `name` is the kernel's symbol, demangled or not. A module that has no such
// kernel stays whole.
std::string ptx_of_kernel(std::string_view module, std::string_view name);

}  // namespace wg::capture
