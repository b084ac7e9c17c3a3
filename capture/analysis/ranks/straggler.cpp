// The findings on a job's speed.
#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/ranks/job_findings.h"
#include "capture/analysis/ranks/rank_detail.h"
#include "capture/analysis/time/bottleneck_rules.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

// Of the wall time. A smaller loss is no finding.
constexpr double kLeastJobShare = 0.05;

class SpeedJudge {
 public:
  SpeedJudge(const Job& job, const Progress& progress) : job_(job), progress_(progress) {
    for (size_t rank = 0; rank < job.ranks.size(); ++rank) {
      if (time_of(rank).calls > 0) by_waiting_.push_back(rank);
    }
    std::ranges::stable_sort(by_waiting_, {}, [&](size_t rank) { return time_of(rank).waiting_ns; });
  }

  std::vector<JobFinding> judge() {
    if (by_waiting_.size() < 2) return {};
    typical_ = by_waiting_[by_waiting_.size() / 2];
    std::vector<JobFinding> findings{find_straggler()};
    for (const auto& finding : {find_imbalance(), find_exposed()}) {
      if (finding) findings.push_back(*finding);
    }
    return findings;
  }

 private:
  const RankTime& time_of(size_t rank) const { return job_.ranks[rank].steady; }
  double wall_ns() const { return static_cast<double>(time_of(typical_).wall_ns); }
  bool matters(double time_ns) const { return time_ns > 0 && time_ns >= kLeastJobShare * wall_ns(); }

  // Waiting that the others' computing hides costs nothing, so the exposed time bounds it.
  double lead_of(size_t rank) const {
    const RankTime& own = time_of(rank);
    const RankTime& usual = time_of(typical_);
    return static_cast<double>(std::min(usual.waiting_ns - own.waiting_ns, usual.exposed_ns - own.exposed_ns));
  }

  bool is_straggler(size_t rank) const {
    return matters(lead_of(rank)) && time_of(rank).waiting_ns < time_of(typical_).waiting_ns / 3 * 2;
  }

  // For one iteration, where there are any.
  std::string each(double time_ns) const {
    return format_duration(time_ns / static_cast<double>(std::max<int64_t>(job_.steady.count(), 1)));
  }
  std::string share(double time_ns) const {
    return fmt::format("{}{} ({})", each(time_ns), job_.steady.count() > 0 ? " of each iteration" : "",
                       rough_percent(time_ns / wall_ns()));
  }

  void explain(size_t rank, JobFinding& finding) const {
    constexpr size_t kMostCauses = 3;
    std::vector<RankActivity> causes =
        excess_of(list_activities(job_, rank, progress_), list_activities(job_, typical_, progress_));
    if (causes.empty()) return;
    finding.pass = causes.front().pass;
    finding.source = causes.front().source;
    std::vector<std::string> parts;
    double named_ns = 0;
    for (const RankActivity& cause : causes) {
      if (parts.size() == kMostCauses || (!parts.empty() && cause.total_ns < finding.at_stake_ns / 10)) break;
      parts.push_back(fmt::format("{} more {}", each(cause.total_ns), describe(cause)));
      named_ns += cause.total_ns;
    }
    finding.detail += fmt::format(" Beside rank {}, it spends {}.", job_.ranks[typical_].rank, join(parts, "; "));
    const auto own_ns = static_cast<double>(time_of(rank).compute_ns);
    const auto usual_ns = static_cast<double>(time_of(typical_).compute_ns);
    if (own_ns - usual_ns > finding.at_stake_ns / 2 && usual_ns > 0) {
      finding.detail +=
          fmt::format(" Its kernels take {:.2f} times as long in all{}.", own_ns / usual_ns,
                      named_ns < finding.at_stake_ns / 2 ? ", as with a slower GPU or a larger batch" : "");
    }
  }

  JobFinding find_straggler() const {
    std::vector<size_t> slow;
    std::ranges::copy_if(by_waiting_, std::back_inserter(slow), [&](size_t rank) { return is_straggler(rank); });
    if (slow.empty()) {
      return JobFinding{.kind = "no_straggler",
                        .title = "No one rank holds the others up",
                        .detail = fmt::format("Rank {} waits least, but the job would gain little without it.",
                                              job_.ranks[by_waiting_.front()].rank),
                        .rank = by_waiting_.front()};
    }
    const JobRank& worst = job_.ranks[slow.front()];
    const double gain_ns = lead_of(slow.front());
    JobFinding finding{
        .kind = "straggler",
        .title = fmt::format("Rank {} is the straggler: the others wait for it {}", worst.rank, share(gain_ns)),
        .detail =
            fmt::format("It {}came last to {} of its {}.", worst.host.empty() ? "" : "runs on " + worst.host + ", and ",
                        worst.steady.last_arrivals, counted(worst.steady.calls, "collective", "collectives")),
        .ranks = slow,
        .rank = slow.front(),
        .at_stake_ns = gain_ns};
    explain(slow.front(), finding);
    if (slow.size() > 1) {
      finding.detail +=
          fmt::format(" {} {} late too.", capitalised(describe_ranks(job_, {slow.begin() + 1, slow.end()})),
                      slow.size() > 2 ? "are" : "is");
    }
    finding.advice = fmt::format(
        "If {} as quick as the rest, {} would take {} in place of {}.", slow.size() > 1 ? "they were" : "it were",
        job_.steady.count() > 0 ? "an iteration" : "the job", each(wall_ns() - gain_ns), each(wall_ns()));
    return finding;
  }

  // The rank that others wait for most still waits for them this long, and nothing hides it.
  double waiting_of_all_ns() const {
    const RankTime& least = time_of(by_waiting_.front());
    const int64_t all_ns = least.waiting_ns + least.transfer_ns;
    return all_ns > 0 ? static_cast<double>(std::min(least.exposed_ns, all_ns)) *
                            static_cast<double>(least.waiting_ns) / static_cast<double>(all_ns)
                      : 0;
  }

  std::optional<JobFinding> find_imbalance() const {
    const double waiting_ns = waiting_of_all_ns();
    if (!matters(waiting_ns)) return std::nullopt;
    return JobFinding{
        .kind = "imbalance",
        .title = "The ranks take turns to be late: even the latest waits " + share(waiting_ns),
        .advice = "Give the ranks equal work in each step, and let pauses such as garbage collection fall together.",
        .at_stake_ns = waiting_ns};
  }

  std::optional<JobFinding> find_exposed() const {
    const size_t rank = by_waiting_.front();
    const RankTime& time = time_of(rank);
    const double exposed_ns = static_cast<double>(time.exposed_ns) - waiting_of_all_ns();
    if (!matters(exposed_ns)) return std::nullopt;
    JobFinding finding{
        .kind = "exposed_communication",
        .title = "Communication that computing does not hide takes " + share(exposed_ns),
        .detail = fmt::format(
            "On rank {}, which waits least, computing hides {} of the collectives' time.", job_.ranks[rank].rank,
            rough_percent(1 - static_cast<double>(time.exposed_ns) / static_cast<double>(time.communication_ns))),
        .advice = "Start them earlier, on a stream of their own, or send fewer bytes.",
        .rank = rank,
        .at_stake_ns = exposed_ns};
    const std::vector<RankActivity> activities = list_activities(job_, rank, progress_);
    const auto worst = std::ranges::find(activities, TimeUse::Communication, &RankActivity::use);
    if (worst == activities.end()) return finding;
    finding.detail +=
        fmt::format(" {} of the rest is {}.", rough_percent(worst->total_ns / static_cast<double>(time.exposed_ns)),
                    describe(*worst));
    finding.pass = worst->pass;
    finding.source = worst->source;
    return finding;
  }

  const Job& job_;
  const Progress& progress_;
  std::vector<size_t> by_waiting_;  // The ranks that have joined calls, with the one that waits least first.
  size_t typical_ = 0;
};

}  // namespace

std::vector<JobFinding> find_slow_ranks(const Job& job, const Progress& progress) {
  return job.is_disturbed() ? std::vector<JobFinding>() : SpeedJudge(job, progress).judge();
}

}  // namespace wg::capture
