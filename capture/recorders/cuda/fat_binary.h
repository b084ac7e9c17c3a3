// Finds the PTX in what a program hands the driver to load.
#pragma once

#include <string>
#include <vector>

namespace wg::cuda_recorder {

// `image` is PTX, a cubin, a fat binary, or nvcc's wrapper of one.
std::vector<std::string> ptx_in_image(const void* image);

}  // namespace wg::cuda_recorder
