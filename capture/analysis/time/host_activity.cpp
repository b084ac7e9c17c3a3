#include "capture/analysis/time/host_activity.h"

#include <algorithm>
#include <map>

#include "capture/analysis/scopes.h"
#include "capture/analysis/time/iteration_ends.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

// Tells the host's work that fetches a batch, by PyTorch's range around it or by a loader's frames.
class Loaders {
 public:
  explicit Loaders(const Reader& reader)
      : reader_(reader), scopes_(reader, [](bool outer, const Scope& scope) {
          return outer || scope.name.starts_with("enumerate(DataLoader)");
        }) {}

  bool hold(const Event& event) {
    const auto [known, is_new] = stacks_.try_emplace(event.stack, false);
    if (is_new) known->second = std::ranges::any_of(reader_.stack(event.stack), is_data_loader);
    return known->second || scopes_.of(event.scope);
  }

 private:
  const Reader& reader_;
  InheritedFacts<bool> scopes_;
  std::unordered_map<Id, bool> stacks_{{0, false}};
};

int64_t end_of(const TimelinePass& pass) { return pass.start_ns + pass.duration_ns; }
int64_t length_of(const Activity& activity) { return activity.end_ns - activity.start_ns; }

}  // namespace

HostActivity::HostActivity(const Reader& reader, Id run, std::optional<Id> process, const Progress& progress) {
  constexpr size_t kRecordsPerReport = 16384;
  Loaders loaders(reader);
  std::vector<Activity> copy_calls;
  const auto list_for = [&](const Event& event) -> std::vector<Activity>* {
    const std::string& kind = event.kind;
    if (kind == "copy" || kind == "fill") return event.duration_ns > 0 ? &copies_ : nullptr;
    if (kind == "wait") return &waits_;
    if (kind == "allocate" || kind == "free") return &allocations_;
    if (kind == "host") return loaders.hold(event) ? &loading_ : &other_work_;
    if (kind == "pause") return &pauses_;
    return scan::contains(event.name, "Memcpy") || scan::contains(event.name, "Memset") ? &copy_calls : nullptr;
  };
  std::map<std::string_view, const std::string*> names;
  size_t done = 0;
  reader.for_each_event(run, [&](const Event& event) {
    if (done++ % kRecordsPerReport == 0) progress("Finding gaps", 0, 0);
    if (process && process_of(reader, event.queue) != *process) return;
    const int64_t end_ns = event.start_ns + event.duration_ns;
    if (event.kind == "launch" || event.kind == "submit") {
      calls_.push_back({event.correlation, end_ns, event.queue});
    } else if (std::vector<Activity>* list = list_for(event)) {
      if (!names.contains(event.name)) {
        const std::string& kept = names_.emplace_back(event.name);
        names[kept] = &kept;
      }
      list->push_back({event.start_ns, end_ns, event.queue, event.bytes, event.correlation, event.stack,
                       names.at(event.name), event.is_pageable});
    }
  });
  join_copies_to_calls(copy_calls);
  if (!std::ranges::is_sorted(calls_, {}, &Call::correlation)) std::ranges::sort(calls_, {}, &Call::correlation);
  std::ranges::sort(copies_, {}, &Activity::start_ns);
  for (std::vector<Activity>* list : {&waits_, &allocations_, &loading_, &other_work_, &pauses_})
    std::ranges::sort(*list, {}, &Activity::end_ns);
}

// A copy has the stack of its call. A call that blocks until the device comes to its copy is a wait too.
void HostActivity::join_copies_to_calls(std::vector<Activity>& calls) {
  std::ranges::sort(calls, {}, &Activity::correlation);
  for (Activity& copy : copies_) {
    const auto call = std::ranges::lower_bound(calls, copy.correlation, {}, &Activity::correlation);
    if (copy.correlation == 0 || call == calls.end() || call->correlation != copy.correlation) continue;
    if (copy.stack == 0) copy.stack = call->stack;
    if (call->stack == 0) call->stack = copy.stack;
    const bool is_synchronous = !scan::contains(*call->name, "Async") && call->end_ns >= copy.end_ns;
    if (is_synchronous || (copy.is_pageable && call->end_ns >= copy.start_ns)) waits_.push_back(*call);
  }
}

const HostActivity::Call* HostActivity::call_of(const TimelinePass& pass) const {
  const auto call = std::ranges::lower_bound(calls_, pass.correlation, {}, &Call::correlation);
  return call != calls_.end() && call->correlation == pass.correlation ? &*call : nullptr;
}

// Counts the spans of the thread that launches the next pass, and blames the one that covers most.
IdlePart HostActivity::overlap(TimeUse use, const std::vector<Activity>& spans, const Gap& gap) {
  // Spans end in order, and only those of other threads or around others start out of it.
  constexpr ptrdiff_t kMostBeyond = 16;
  const auto first = std::ranges::upper_bound(spans, gap.from_ns, {}, &Activity::end_ns);
  auto last = std::ranges::lower_bound(first, spans.end(), gap.to_ns, {}, &Activity::end_ns);
  last += std::min(kMostBeyond, spans.end() - last);
  IdlePart part{use};
  int64_t most_ns = 0;
  int64_t uncovered_until_ns = gap.to_ns;
  while (last != first) {
    const Activity& span = *--last;
    if (gap.call != nullptr && span.queue != gap.call->queue) continue;
    const int64_t start_ns = std::max(span.start_ns, gap.from_ns);
    if (const int64_t own_ns = std::min(span.end_ns, gap.to_ns) - start_ns; own_ns > most_ns) {
      most_ns = own_ns;
      part.cause = &span;
    }
    part.duration_ns += std::max<int64_t>(std::min(span.end_ns, uncovered_until_ns) - start_ns, 0);
    uncovered_until_ns = std::min(uncovered_until_ns, start_ns);
  }
  return part;
}

int64_t HostActivity::paused_ns(int64_t from_ns, int64_t to_ns) const {
  return overlap(TimeUse::Disturbed, pauses_, {from_ns, to_ns}).duration_ns;
}

IdlePart HostActivity::part_of_waits(const Gap& gap, int64_t idle_ns, bool has_other_cause) {
  // Past these, what the host does is more to blame than the wait before it.
  constexpr int64_t kMostGapsAfter = 32;
  constexpr int64_t kLongestHiddenNs = 3 * kLongGapNs;
  const auto first = std::ranges::lower_bound(waits_, gap.from_ns, {}, &Activity::end_ns);
  const auto last = std::ranges::upper_bound(first, waits_.end(), gap.to_ns, {}, &Activity::end_ns);
  IdlePart part{TimeUse::AfterWait};
  if (first == last) {
    if (lost_lead_.gaps_left-- > 0 && idle_ns < kLongGapNs)
      part.duration_ns = std::min(idle_ns, lost_lead_.duration_ns);
  } else {
    lost_lead_ = {&*first, length_of(*first), kMostGapsAfter};
    const bool was_hidden = !has_other_cause && idle_ns <= std::min(kLongestHiddenNs, lost_lead_.duration_ns);
    if (idle_ns < kLongGapNs || was_hidden) {
      part.duration_ns = idle_ns;
    } else {
      // A loop that reads one element after another makes one long gap.
      for (auto wait = first + 1; wait != last; ++wait) {
        if (const int64_t step_ns = wait->end_ns - (wait - 1)->end_ns; step_ns < kLongGapNs)
          part.duration_ns += step_ns;
      }
      if (last - first > 2) lost_lead_.wait = &*(first + (last - first) / 2);
    }
  }
  part.cause = lost_lead_.wait;
  lost_lead_.duration_ns = std::max<int64_t>(lost_lead_.duration_ns - idle_ns, 0);
  return part;
}

const std::vector<IdlePart>& HostActivity::explain(const TimelinePass& before, const TimelinePass& after,
                                                   int64_t idle_ns, bool is_compiling) {
  parts_.clear();
  const auto take = [&](IdlePart part) {
    part.duration_ns = std::min(part.duration_ns, idle_ns);
    if (part.duration_ns > 0) parts_.push_back(part);
    idle_ns -= part.duration_ns;
  };
  const Gap gap{end_of(before), after.start_ns, call_of(after)};
  if (before.correlation == after.correlation || (gap.call != nullptr && gap.call->end_ns <= gap.from_ns)) {
    lost_lead_ = {};
    take({is_compiling ? TimeUse::Compiling : TimeUse::Queued, idle_ns});
    return parts_;
  }
  const bool is_long = idle_ns >= kLongGapNs;
  const IdlePart work = is_long ? overlap(TimeUse::HostLate, other_work_, gap) : IdlePart();
  IdlePart loading = overlap(TimeUse::DataLoading, loading_, gap);
  // A recorder only samples where the host is, and so misses the end of a long stay.
  if (loading.duration_ns > idle_ns / 2)
    loading.duration_ns = std::max(loading.duration_ns, idle_ns - work.duration_ns);
  take(loading);
  if (is_compiling) take({TimeUse::Compiling, idle_ns});
  take(overlap(TimeUse::Allocating, allocations_, gap));
  const bool is_explained = work.duration_ns >= idle_ns / 2;
  if (idle_ns > 0 && (!is_long || parts_.empty())) take(part_of_waits(gap, idle_ns, is_explained));
  take({TimeUse::HostLate, idle_ns, is_explained ? work.cause : nullptr});
  return parts_;
}

}  // namespace wg::capture
