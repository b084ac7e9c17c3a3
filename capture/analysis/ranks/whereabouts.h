// Where each rank of a job was when its recording ended, or is now if that goes on.
#pragma once

#include "capture/analysis/ranks/job.h"

namespace wg::capture {

struct CallPlace {
  const Channel* channel = nullptr;
  const Channel::Member* member = nullptr;
  const RankCall* call = nullptr;
};

// A rank's first unfinished work.
struct Standstill {
  std::optional<CallPlace> call;     // The collective that it has launched or is launching.
  std::string kernel;                // One that is no collective, and that runs before that can.
  bool is_other_work = false;        // Where that is no kernel but a copy, a host function or a wait.
  std::string host_call;             // One that waits for other ranks, while the device has nothing to do.
  Id pass = 0;                       // Of that kernel.
  Id stack = 0;                      // Of the kernel or the host's call.
  std::optional<int64_t> waited_ns;  // Unknown for a call that has launched nothing yet.
  bool is_live = false;

  bool is_in_collective() const { return call && kernel.empty(); }
};

// Beside Job::ranks.
std::vector<Standstill> find_standstills(const Job& job);

struct Whereabouts {
  std::string text;  // What follows "Rank 3 ".
  Id pass = 0;
  std::string source;
};
Whereabouts describe_whereabouts(const Job& job, size_t rank, const Standstill& standstill);

// "AllReduce 17 (4.00 MiB)".
std::string describe(const Job& job, const RankCall& call);
// The user's line of each of the member's calls, in their order. Each is empty where it is unknown.
std::vector<std::string> sources_of_calls(const Job& job, const Channel::Member& member);
// " at train.py:41 in step, in iteration 7", as far as that is known.
std::string describe_place(const std::string& source, const RankCall& call);

}  // namespace wg::capture
