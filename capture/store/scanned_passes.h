// Keeps a run's passes packed in a temporary file, which scans several times faster than SQLite. Private to the store.
#pragma once

#include <cstdio>

#include "capture/store/records.h"

namespace wg::capture {

// For one thread.
class ScannedPasses {
 public:
  using Visit = std::function<void(const Pass&)>;

  // Calls `read` for the run's passes, unless they are those of the last whole scan.
  void scan(Id run, const std::function<void(const Visit&)>& read, const Visit& visit);

 private:
  void read_and_keep(Id run, const std::function<void(const Visit&)>& read, const Visit& visit);
  void replay(const Visit& visit);

  std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
  std::vector<size_t> block_sizes_;
  Id run_ = 0;
};

}  // namespace wg::capture
