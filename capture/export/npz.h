// Writes NumPy's .npz: a ZIP archive of .npy files, here uncompressed and of any size.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "engine/base/gzip.h"

namespace wg::capture {

// The file appears only with finish().
class NpzWriter {
 public:
  explicit NpzWriter(const std::string& path) : file_(path) {}

  // `npy` is a whole .npy file. Returns the array's key, which is its name unless another has that.
  std::string add(std::string_view name, std::string_view npy);
  void finish();

 private:
  GzipWriter file_;
  std::set<std::string> keys_;
  std::string directory_;
  uint64_t size_ = 0;
};

}  // namespace wg::capture
