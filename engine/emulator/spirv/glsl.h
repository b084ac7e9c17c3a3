// The functions of GLSL.std.450.
#pragma once

#include <cstdint>
#include <string_view>

namespace wg::emulator {

// "Sqrt". Empty for a number that has none.
std::string_view glsl_function_name(uint32_t number);

}  // namespace wg::emulator
