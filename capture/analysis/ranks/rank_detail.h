// What one rank spends its steady time on, by kernel and by line, so that two ranks can be set side by side.
#pragma once

#include "capture/analysis/ranks/job.h"
#include "capture/analysis/time/host_activity.h"

namespace wg::capture {

struct RankActivity {
  TimeUse use = TimeUse::Compute;  // Communication stands for what no computing hides.
  std::string name;                // Of the kernel, or else of the one that follows the idle time.
  std::string source;              // "train.py:41 in step". Empty where it is unknown.
  bool is_before_source = false;   // The cause is only known to lie before that line.
  double total_ns = 0;
  Id pass = 0;  // The longest case.
};

// The longest first. `rank` is an index into Job::ranks.
std::vector<RankActivity> list_activities(const Job& job, size_t rank, const Progress& progress);

// What the first list has more of than the second, with `total_ns` the excess. The largest comes first.
std::vector<RankActivity> excess_of(std::vector<RankActivity> own, const std::vector<RankActivity>& usual);

// "in the kernel gemm, at model.py:41 in forward".
std::string describe(const RankActivity& activity);

}  // namespace wg::capture
