// Keeps passes packed in a temporary file, which scans several times faster than SQLite. Private to the store.
#pragma once

#include <cstdio>

#include "capture/store/records.h"

namespace wg::capture {

// Any number of threads can scan it.
class ScannedPasses {
 public:
  using Visit = std::function<void(const Pass&)>;

  // Keeps the passes, all of one run, that `read` gives.
  explicit ScannedPasses(const std::function<void(const Visit&)>& read);

  // False where there was no room for the file.
  bool is_whole() const { return is_whole_; }
  void scan(const Visit& visit) const;

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> file_{std::tmpfile(), std::fclose};
  std::vector<size_t> block_sizes_;
  Id run_ = 0;
  bool is_whole_ = file_ != nullptr;
};

}  // namespace wg::capture
