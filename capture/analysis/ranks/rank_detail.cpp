#include "capture/analysis/ranks/rank_detail.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/ranks/capture_scan.h"
#include "capture/analysis/ranks/sweep.h"
#include "capture/analysis/scopes.h"
#include "capture/analysis/time/bottleneck_rules.h"

namespace wg::capture {
namespace {

struct DetailedSpan {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  Id pass = 0;
  Id launch = 0;
  Id stack = 0;
  int64_t correlation = 0;
  bool is_collective = false;
  bool is_steady = false;

  TimelinePass on_timeline() const { return {pass, launch, start_ns, end_ns - start_ns, correlation}; }
};

// An idle time whose line is known is the same activity whichever kernel follows it.
auto identity_of(const RankActivity& activity) {
  const bool is_kernel = activity.use == TimeUse::Compute || activity.use == TimeUse::Communication;
  return std::tuple(activity.use, is_kernel || activity.source.empty() ? activity.name : "", activity.source,
                    activity.is_before_source);
}

class ActivitySums {
 public:
  ActivitySums(const Reader& reader, Id run, const JobRank& rank, const Progress& progress)
      : reader_(reader),
        host_(reader, run, reader.processes().size() > 1 ? std::optional(rank.process) : std::nullopt, progress) {}

  void add(TimeUse use, int64_t length_ns, const DetailedSpan& span, const Activity* cause = nullptr) {
    const bool is_kernel = use == TimeUse::Compute || use == TimeUse::Communication;
    const bool has_cause = cause != nullptr && cause->stack != 0;
    Sum& sum = sums_[{use, span.launch, has_cause ? cause->stack : span.stack, !is_kernel && !has_cause}];
    sum.total_ns += static_cast<double>(length_ns);
    if (length_ns <= sum.longest_ns) return;
    sum.longest_ns = length_ns;
    sum.pass = span.pass;
  }

  void add_idle(int64_t from_ns, int64_t to_ns, const DetailedSpan& before, const DetailedSpan& after) {
    int64_t idle_ns = to_ns - from_ns - host_.paused_ns(from_ns, to_ns);
    const std::vector<Activity>& copies = host_.copies();
    while (next_copy_ < copies.size() && copies[next_copy_].end_ns <= from_ns) ++next_copy_;
    for (size_t index = next_copy_; idle_ns > 0 && index < copies.size() && copies[index].start_ns < to_ns; ++index) {
      const Activity& copy = copies[index];
      const int64_t copying_ns = std::min(std::min(copy.end_ns, to_ns) - std::max(copy.start_ns, from_ns), idle_ns);
      if (copying_ns <= 0) continue;
      add(TimeUse::Copies, copying_ns, after, &copy);
      idle_ns -= copying_ns;
    }
    if (idle_ns <= 0) return;
    for (const IdlePart& part : host_.explain(before.on_timeline(), after.on_timeline(), idle_ns, false))
      add(part.use, part.duration_ns, after, part.cause);
  }

  std::vector<RankActivity> list() const {
    SourceLines lines(reader_);
    std::map<decltype(identity_of({})), std::pair<RankActivity, int64_t>> merged;  // With the longest case's length.
    for (const auto& [key, sum] : sums_) {
      const auto& [use, launch, stack, is_before] = key;
      const RankActivity activity{use, reader_.launch(launch).name, lines.of(stack), is_before, 0, sum.pass};
      auto& [kept, longest_ns] = merged.try_emplace(identity_of(activity), activity, sum.longest_ns).first->second;
      kept.total_ns += sum.total_ns;
      if (sum.longest_ns > longest_ns) std::tie(kept.pass, longest_ns) = std::pair(sum.pass, sum.longest_ns);
    }
    std::vector<RankActivity> activities;
    activities.reserve(merged.size());
    for (const auto& entry : merged) activities.push_back(entry.second.first);
    std::ranges::stable_sort(activities, std::greater{}, &RankActivity::total_ns);
    return activities;
  }

 private:
  struct Sum {
    double total_ns = 0;
    int64_t longest_ns = -1;
    Id pass = 0;
  };

  const Reader& reader_;
  HostActivity host_;
  size_t next_copy_ = 0;
  std::map<std::tuple<TimeUse, Id, Id, bool>, Sum> sums_;  // By use, launch, stack and whether it lies before that.
};

}  // namespace

std::vector<RankActivity> list_activities(const Job& job, size_t rank, const Progress& progress) {
  const Reader reader(job.capture_of(rank).path, Reader::Unshared());
  const Id run = typical_run(reader);
  if (run == 0) return {};
  const IterationNumbers iterations(reader, progress);
  const std::vector<bool> is_collective = collective_launches(reader);
  ActivitySums sums(reader, run, job.ranks[rank], progress);
  using Visit = std::function<void(Stretch, int64_t, int64_t, const DetailedSpan&)>;
  Sweep<DetailedSpan, Visit> sweep([&](Stretch stretch, int64_t from_ns, int64_t to_ns, const DetailedSpan& span) {
    if (!span.is_steady || stretch == Stretch::HiddenCommunication) return;
    if (stretch == Stretch::Idle) return sums.add_idle(from_ns, to_ns, sweep.latest(), span);
    sums.add(stretch == Stretch::Compute ? TimeUse::Compute : TimeUse::Communication, to_ns - from_ns, span);
  });
  scan_passes(reader, run, "Comparing ranks", progress, [&](const Pass& pass) {
    if (pass.disturbed || !is_queue_of(reader, pass.queue, job.ranks[rank])) return;
    sweep.add({pass.start_ns, pass.start_ns + pass.duration_ns, pass.id, pass.launch, pass.stack, pass.correlation,
               is_collective[pass.launch],
               job.steady.count() == 0 || job.steady.holds(iterations.of(pass).value_or(0))});
  });
  sweep.finish();
  return sums.list();
}

std::vector<RankActivity> excess_of(std::vector<RankActivity> own, const std::vector<RankActivity>& usual) {
  std::map<decltype(identity_of({})), double> usual_ns;
  for (const RankActivity& activity : usual) usual_ns[identity_of(activity)] = activity.total_ns;
  for (RankActivity& activity : own) activity.total_ns -= usual_ns[identity_of(activity)];
  std::erase_if(own, [](const RankActivity& one) { return one.total_ns <= 0 || one.use == TimeUse::Communication; });
  std::ranges::stable_sort(own, std::greater{}, &RankActivity::total_ns);
  return own;
}

std::string describe(const RankActivity& activity) {
  const std::string kernel = shortened(activity.name);
  if (activity.use == TimeUse::Compute || activity.use == TimeUse::Communication)
    return fmt::format("in the kernel {}{}{}", kernel, activity.source.empty() ? "" : " at ", activity.source);
  const std::map<TimeUse, const char*> doings{{TimeUse::Copies, "in copies"},
                                              {TimeUse::DataLoading, "waiting for its data loader"},
                                              {TimeUse::Allocating, "allocating memory"},
                                              {TimeUse::AfterWait, "idle after its host has waited for the device"},
                                              {TimeUse::Queued, "idle with its next kernel launched"}};
  const auto doing = doings.find(activity.use);
  const std::string place =
      activity.source.empty() ? "before " + kernel : (activity.is_before_source ? "before " : "at ") + activity.source;
  return fmt::format("{} {}", doing != doings.end() ? doing->second : "on the host", place);
}

}  // namespace wg::capture
