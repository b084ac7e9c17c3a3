#include "capture/analysis/time/compiling.h"

#include <utility>

namespace wg::capture {

// PyTorch calls the second version of the first function that it compiled "Torch-Compiled Region: 0/1".
CompileStalls::CompileStalls(const Reader& reader)
    : reader_(reader),
      regions_(reader,
               [this](const std::string* outer, const Scope& scope) {
                 return scope.name.starts_with("Torch-Compiled Region") ? &*region_names_.insert(scope.name).first
                                                                        : outer;
               }),
      kernel_has_run_(reader.kernels().size() + 1) {}

void CompileStalls::add(const Pass& pass, int64_t gap_ns) {
  // The compiler launches a few kernels of its own before a region's first, and compiles its backward pass after it.
  constexpr int64_t kMostPassesBefore = 64;
  constexpr int64_t kMostPassesAfter = 8;
  if (gap_ns >= kLeastStallNs) unexplained_.push_back({.pass = pass.id, .duration_ns = gap_ns});
  while (!unexplained_.empty() && pass.id - unexplained_.front().pass > kMostPassesBefore) unexplained_.pop_front();

  const std::string* region = regions_.of(pass.scope);
  if (region != nullptr && regions_that_ran_.insert(region).second)
    last_region_ = {.new_pass = pass.id,
                    .is_recompile = region->find('/') != std::string::npos && !region->ends_with("/0")};
  const Id kernel = reader_.launch(pass.launch).kernel;
  if (last_region_ && pass.id - last_region_->new_pass <= kMostPassesAfter) {
    for (const CompileStall& stall : std::exchange(unexplained_, {}))
      found_.push_back({stall.pass, last_region_->new_pass, stall.duration_ns, last_region_->is_recompile});
  } else if (!kernel_has_run_[kernel] && gap_ns >= kLeastStallNs) {
    found_.push_back({pass.id, pass.id, gap_ns});
    unexplained_.clear();
  }
  kernel_has_run_[kernel] = true;
}

}  // namespace wg::capture
