// Findings on performance: why a run takes as long as it does, and how much of it each cause could give back.
#pragma once

#include "capture/analysis/time/timing.h"

namespace wg::capture {

struct LineAtStake {
  std::string source;  // "model.py:41 in forward"
  double at_stake_ns = 0;
};

// What a finding's advice proposes, as data. docs/json.md lists the names.
struct Remedy {
  std::string name;
  std::optional<int64_t> amount;   // The number that the advice gives, such as the multiple to pad to.
  std::vector<std::string> flags;  // Where Warpglass can try it: those to run again with.
};

struct Bottleneck {
  std::string kind;        // docs/roofline.md lists them.
  double at_stake_ns = 0;  // The most that one run could gain. No time is at stake in two of them.
  std::string title;       // Plain text, as are the sentences after it.
  std::string evidence;
  std::string advice;
  std::vector<Remedy> remedies;
  // The worst case.
  Id pass = 0;
  Id launch = 0;
  bool is_on_roofline = false;
  std::vector<LineAtStake> lines;  // The few with the most, the worst first. None where there are no stacks.
  int64_t iterations = 0;          // The steady ones that the time at stake is spread over, if it is.
  double wall_share = 0;           // Of their wall time.
};

// A few, with the most at stake first, and then those with nothing at stake.
std::vector<Bottleneck> list_bottlenecks(const Reader& reader, const Timing& timing,
                                         const Progress& progress = no_progress);

// "2.90 ms of each iteration (7%), 80% of it at model.py:41 in forward." Empty where neither is known.
std::string describe_stake(const Bottleneck& finding);

}  // namespace wg::capture
