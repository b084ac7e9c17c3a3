// Debian 12's glslang knows only NVIDIA's cooperative matrices. Their types do not say which operand they are, so the
// driver transposes a fragment before every multiplication. Khronos's types say it, and halve the cost of a matmul.
#pragma once

#include <string>

namespace wg::vulkan {

// The same module for VK_KHR_cooperative_matrix. It comes back unchanged unless each of its matrix types is one
// operand of its multiplications, and is never converted or measured.
std::string with_khr_matrices(const std::string& binary);

}  // namespace wg::vulkan
