// Redirects the calls that one loaded library makes to another.
#pragma once

#include <map>
#include <string_view>

namespace wg::frameworks {

// `library` is from dlopen. Other libraries still reach the real functions.
void redirect_imports(void* library, const std::map<std::string_view, void*>& replacements);

}  // namespace wg::frameworks
