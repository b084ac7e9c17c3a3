// Adds up one process's stall samples, and gives them to the kernels that run the sampled code.
#pragma once

#include <map>
#include <unordered_map>

#include "capture/recorders/spool/records.h"
#include "capture/store/writer.h"

namespace wg::capture {

class StallCounts {
 public:
  // `id` is the kernel's in the capture.
  void add_kernel(const spool::Kernel& kernel, Id id);
  void add(const spool::Stalls& stalls);
  // Samples of a kernel that has no pass are left out, and those of a function that was compiled apart are a loss.
  void write(Writer& writer, const std::unordered_map<spool::Id, spool::Code>& code) const;

 private:
  using Function = std::pair<spool::Id, std::string>;  // Its code and its symbol.

  std::map<Function, Id> first_kernels_;
  std::map<Function, std::map<std::pair<int64_t, std::string>, int64_t>> samples_;  // By offset and reason.
};

}  // namespace wg::capture
