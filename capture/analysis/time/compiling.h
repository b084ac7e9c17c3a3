// The long gaps after which new code runs, in which a program compiles, tunes or loads it.
#pragma once

#include <deque>
#include <set>

#include "capture/analysis/scopes.h"

namespace wg::capture {

inline constexpr int64_t kLeastStallNs = 10'000'000;

struct CompileStall {
  Id pass = 0;      // The one after the gap.
  Id new_pass = 0;  // The first to run the new code.
  int64_t duration_ns = 0;
  bool is_recompile = false;  // Whether torch.compile had compiled the same function before.
};

class CompileStalls {
 public:
  explicit CompileStalls(const Reader& reader);

  // Takes one process's passes in order, each with the time for which the device idled before it.
  void add(const Pass& pass, int64_t gap_ns);
  // In order of pass.
  const std::vector<CompileStall>& found() const { return found_; }

 private:
  const Reader& reader_;
  InheritedFacts<const std::string*> regions_;  // The innermost compiled region's name, or null.
  std::set<std::string> region_names_;
  std::set<const std::string*> regions_that_ran_;
  std::vector<bool> kernel_has_run_;
  std::deque<CompileStall> unexplained_;
  std::optional<CompileStall> last_region_;  // Only its new pass, and whether it is a recompile.
  std::vector<CompileStall> found_;
};

}  // namespace wg::capture
