// Arrays by name: an .npz, one .npy file, or a folder of .npy files. Each is read when it is asked for.
#pragma once

#include <functional>

#include "engine/tensor/tensor.h"

namespace wg {

struct NamedArray {
  std::string name;  // Its path in the archive or the folder, without ".npy".
  std::function<Tensor()> read;
};

// Whether the path is a file with one of those endings, or a folder with an .npy file somewhere under it.
bool is_npy_set(const std::string& path);
// In order of name.
std::vector<NamedArray> list_npy_set(const std::string& path);

}  // namespace wg
