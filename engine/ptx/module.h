// Cuts a PTX module, which may hold hundreds of kernels, down to one.
#pragma once

#include <string>
#include <string_view>

namespace wg {

// Both leave a symbol that is not C++'s as it is. The second drops a function's result and parameters.
std::string demangled(const std::string& symbol);
std::string plain_name(const std::string& symbol);

// Whether `name` is the symbol, or its demangled form with or without the parameters.
bool is_named(const std::string& symbol, std::string_view name);

bool has_kernel(std::string_view module, std::string_view name);

// The module without its other kernels. `name` is the kernel's symbol, demangled or not. A module that has no such
// kernel stays whole.
std::string ptx_of_kernel(std::string_view module, std::string_view name);
// Whether that left anything out.
bool is_cut_down(std::string_view ptx);

}  // namespace wg
