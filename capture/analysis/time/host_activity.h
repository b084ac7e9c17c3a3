// What the host did during a run, and so why the device stood idle between two passes.
#pragma once

#include <array>
#include <deque>

#include "capture/analysis/time/timeline.h"

namespace wg::capture {

// From this length on, a gap is more than a launch or a wait can explain.
inline constexpr int64_t kLongGapNs = 1'000'000;

// What a moment between the first pass and the last is spent on.
enum class TimeUse {
  Compute,
  Communication,
  Copies,
  AfterWait,
  DataLoading,
  Allocating,
  Compiling,
  HostLate,
  Queued,
  Disturbed
};
inline constexpr size_t kTimeUseCount = 10;

// A copy or a fill on the device, or a call or other work of the host.
struct Activity {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t queue = 0;
  int64_t bytes = 0;
  int64_t correlation = 0;
  Id stack = 0;
  const std::string* name = nullptr;
  bool is_pageable = false;
};

// A part of a gap, and what on the host is to blame for it, where that is known.
struct IdlePart {
  TimeUse use = TimeUse::HostLate;
  int64_t duration_ns = 0;
  const Activity* cause = nullptr;
};

class HostActivity {
 public:
  // Of one process, or with nullopt of all.
  HostActivity(const Reader& reader, Id run, std::optional<Id> process, const Progress& progress);

  // In order of start.
  const std::vector<Activity>& copies() const { return copies_; }
  // How much of the stretch a partial recording left out.
  int64_t paused_ns(int64_t from_ns, int64_t to_ns) const;

  // Takes the gaps in order of time. The parts add up to `idle_ns`, and last until the next call.
  const std::vector<IdlePart>& explain(const TimelinePass& before, const TimelinePass& after, int64_t idle_ns,
                                       bool is_compiling);

 private:
  struct Call {
    int64_t correlation = 0;
    int64_t end_ns = 0;
    int64_t queue = 0;
  };
  struct Gap {
    int64_t from_ns = 0;
    int64_t to_ns = 0;
    const Call* call = nullptr;  // That launched the pass after it.
  };
  // The host's lead that a wait gave away, which the next few gaps would not have without it.
  struct LostLead {
    const Activity* wait = nullptr;
    int64_t duration_ns = 0;
    int64_t gaps_left = 0;
  };

  void join_copies_to_calls(std::vector<Activity>& calls);
  const Call* call_of(const TimelinePass& pass) const;
  static IdlePart overlap(TimeUse use, const std::vector<Activity>& spans, const Gap& gap);
  IdlePart part_of_waits(const Gap& gap, int64_t idle_ns, bool has_other_cause);

  std::deque<std::string> names_;
  std::vector<Call> calls_;  // In order of correlation.
  std::vector<Activity> copies_;
  // Each of these is in order of end.
  std::vector<Activity> waits_;
  std::vector<Activity> allocations_;
  std::vector<Activity> loading_;
  std::vector<Activity> other_work_;
  std::vector<Activity> pauses_;

  LostLead lost_lead_;
  std::vector<IdlePart> parts_;
};

}  // namespace wg::capture
