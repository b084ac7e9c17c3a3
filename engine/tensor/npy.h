// NumPy's .npy files.
#pragma once

#include "engine/tensor/tensor.h"

namespace wg {

// Takes either byte order and either memory order.
Tensor read_npy(const std::string& path);
Tensor parse_npy(const SharedBytes& file);

// A type that NumPy lacks is widened without loss: the narrow floats to f32, the 4-bit integers to 8 bits.
void write_npy(const std::string& path, const Tensor& tensor);
// The bytes of such a file.
std::string encode_npy(const Tensor& tensor);

}  // namespace wg
