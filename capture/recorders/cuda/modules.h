// The code that a program has loaded, by the names of its kernels.
#pragma once

#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "capture/recorders/spool/writer.h"

namespace wg::cuda_recorder {

// For any number of threads. A module reaches the spool when the first of its kernels is asked for.
class Modules {
 public:
  explicit Modules(spool::Writer& spool) : spool_(spool) {}

  void add_cubin(std::string_view cubin);
  // What a program hands the driver to load. Only its PTX is taken: as text, or from a fat binary.
  void add_image(const void* image);

  std::vector<spool::Id> code_of(const std::string& symbol);

 private:
  using Shared = std::shared_ptr<spool::Code>;
  void add_ptx(std::string text);

  spool::Writer& spool_;
  std::mutex mutex_;
  std::unordered_map<std::string, Shared> ptx_;
  std::unordered_map<std::string, Shared> cubins_;
  spool::Id count_ = 0;
};

}  // namespace wg::cuda_recorder
