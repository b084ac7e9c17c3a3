// Debian 12's glslang knows only NVIDIA's first cooperative matrices, which other vendors lack and which NVIDIA's
// driver transposes before every multiplication. A kernel that is written with them can ask for Khronos's instead, by
// declaring a specialisation constant named KHR_RIGHT_ROWS.
#pragma once

#include <string>
#include <string_view>

namespace wg::spirv {

bool asks_for_khr_matrices(std::string_view binary);

// The same module for VK_KHR_cooperative_matrix. It comes back unchanged unless it asks, and each of its matrix types
// is one operand of its multiplications, and is never converted or measured.
std::string with_khr_matrices(const std::string& binary);

}  // namespace wg::spirv
