// The findings on a job's speed.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "capture/analysis/ranks/job_findings.h"
#include "capture/analysis/ranks/rank_detail.h"
#include "capture/analysis/time/bottleneck_rules.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

// Of the wall time. A smaller loss is no finding.
constexpr double kLeastJobShare = 0.05;

// Compares some of a job's ranks with one another.
class SpeedJudge {
 public:
  // At least two, which all have joined calls.
  SpeedJudge(const Job& job, std::vector<size_t> ranks, const Progress& progress)
      : job_(job), progress_(progress), by_waiting_(std::move(ranks)) {
    std::ranges::stable_sort(by_waiting_, {}, [&](size_t rank) { return time_of(rank).waiting_ns; });
    typical_ = by_waiting_[by_waiting_.size() / 2];
  }

  // What the job would gain without the straggler. 0 where there is none.
  double straggler_lead_ns() const {
    const auto slow = std::ranges::find_if(by_waiting_, [&](size_t rank) { return is_straggler(rank); });
    return slow != by_waiting_.end() ? lead_of(*slow) : 0;
  }

  std::vector<JobFinding> judge() const {
    std::vector<JobFinding> findings{find_straggler()};
    for (const auto& finding : {find_imbalance(), find_exposed()}) {
      if (finding) findings.push_back(*finding);
    }
    return findings;
  }

  // Stages have unequal work by design, so a straggler is slower than the rest of its own stage, or is late on the
  // host.
  std::vector<JobFinding> judge_pipeline(const std::vector<std::vector<size_t>>& stages) const {
    std::optional<SpeedJudge> worst;
    for (const std::vector<size_t>& stage : stages) {
      if (stage.size() < 2) continue;
      const SpeedJudge within(job_, stage, progress_);
      if (within.straggler_lead_ns() > (worst ? worst->straggler_lead_ns() : 0)) worst.emplace(within);
    }
    std::vector<JobFinding> findings;
    if (worst) {
      findings.push_back(worst->find_straggler());
    } else {
      findings.push_back(is_late_without_more_work(by_waiting_.front()) ? find_straggler() : no_straggler_in_stages());
    }
    for (const auto& finding : {find_busiest_stage(stages), find_bubble(), find_exposed()}) {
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

  // Adds what the rank spends more on than the other, and returns the time that this accounts for.
  double name_excess(size_t rank, size_t other, JobFinding& finding) const {
    constexpr size_t kMostCauses = 3;
    std::vector<RankActivity> causes =
        excess_of(list_activities(job_, rank, progress_), list_activities(job_, other, progress_));
    if (causes.empty()) return 0;
    finding.pass = causes.front().pass;
    finding.source = causes.front().source;
    std::vector<std::string> parts;
    double named_ns = 0;
    for (const RankActivity& cause : causes) {
      if (parts.size() == kMostCauses || (!parts.empty() && cause.total_ns < finding.at_stake_ns / 10)) break;
      parts.push_back(fmt::format("{} more {}", each(cause.total_ns), describe(cause)));
      named_ns += cause.total_ns;
    }
    finding.detail += fmt::format(" Beside rank {}, it spends {}.", job_.ranks[other].rank, join(parts, "; "));
    return named_ns;
  }

  void explain(size_t rank, JobFinding& finding) const {
    const double named_ns = name_excess(rank, typical_, finding);
    const auto own_ns = static_cast<double>(time_of(rank).compute_ns);
    const auto usual_ns = static_cast<double>(time_of(typical_).compute_ns);
    if (own_ns - usual_ns > finding.at_stake_ns / 2 && usual_ns > 0) {
      finding.detail +=
          fmt::format(" Its kernels take {:.2f} times as long in all{}.", own_ns / usual_ns,
                      named_ns < finding.at_stake_ns / 2 ? ", as with a slower GPU or a larger batch" : "");
    }
  }

  JobFinding no_straggler() const {
    JobFinding finding{.kind = "no_straggler",
                       .title = "No one rank holds the others up",
                       .detail = fmt::format("Rank {} waits least, but the job would gain little without it.",
                                             job_.ranks[by_waiting_.front()].rank),
                       .rank = by_waiting_.front()};
    std::vector<size_t> by_work = by_waiting_;
    std::ranges::stable_sort(by_work, {}, [&](size_t rank) { return time_of(rank).compute_ns; });
    const RankTime& usual = time_of(by_work[(by_work.size() - 1) / 2]);
    const auto idle_ns = static_cast<double>(usual.idle_ns());
    if (!matters(idle_ns)) return finding;
    // Idle time may be spent in a collective of Gloo or MPI, which no capture holds.
    const size_t busiest = by_work.back();
    const auto more_work_ns = static_cast<double>(time_of(busiest).compute_ns - usual.compute_ns);
    if (matters(more_work_ns)) {
      finding.title = "No rank is late to the collectives, but the others may wait for one on the host";
      finding.detail =
          fmt::format("Rank {} computes {} more than is usual.", job_.ranks[busiest].rank, share(more_work_ns));
    }
    finding.detail +=
        fmt::format(" A device usually idles {}. Waiting in Gloo or MPI would be a part of that.", share(idle_ns));
    return finding;
  }

  JobFinding find_straggler() const {
    std::vector<size_t> slow;
    std::ranges::copy_if(by_waiting_, std::back_inserter(slow), [&](size_t rank) { return is_straggler(rank); });
    if (slow.empty()) return no_straggler();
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

  bool is_late_without_more_work(size_t rank) const {
    const auto more_work_ns = static_cast<double>(time_of(rank).compute_ns - time_of(typical_).compute_ns);
    return is_straggler(rank) && more_work_ns < lead_of(rank) / 2;
  }

  JobFinding no_straggler_in_stages() const {
    return {.kind = "no_straggler",
            .title = "No rank is slower than others that do the same work",
            .detail = "The ranks send to one another and run different kernels, as a pipeline's stages do.",
            .rank = by_waiting_.front()};
  }

  // A stage counts with its quickest rank, so that a straggler does not make it look busy.
  std::optional<JobFinding> find_busiest_stage(const std::vector<std::vector<size_t>>& stages) const {
    const auto compute_ns = [&](size_t rank) { return static_cast<double>(time_of(rank).compute_ns); };
    const auto quickest = [&](const std::vector<size_t>& stage) { return std::ranges::min(stage, {}, compute_ns); };
    const auto work_ns = [&](const std::vector<size_t>& stage) { return compute_ns(quickest(stage)); };
    double mean_ns = 0;
    for (const std::vector<size_t>& stage : stages)
      mean_ns += work_ns(stage) * static_cast<double>(stage.size()) / static_cast<double>(by_waiting_.size());
    const std::vector<size_t>& busiest = *std::ranges::max_element(stages, {}, work_ns);
    const double excess_ns = work_ns(busiest) - mean_ns;
    if (!matters(excess_ns)) return std::nullopt;
    JobFinding finding{
        .kind = "busiest_stage",
        .title = fmt::format("The stage of {} has the most work: it computes {} over the mean",
                             describe_ranks(job_, busiest), share(excess_ns)),
        .detail = fmt::format("It computes for {}, and the mean rank for {}.", each(work_ns(busiest)), each(mean_ns)),
        .advice = "Move work from it to the other stages.",
        .ranks = busiest,
        .rank = quickest(busiest),
        .at_stake_ns = excess_ns};
    name_excess(quickest(busiest), quickest(*std::ranges::min_element(stages, {}, work_ns)), finding);
    return finding;
  }

  std::optional<JobFinding> find_bubble() const {
    const double waiting_ns = waiting_of_all_ns();
    if (!matters(waiting_ns)) return std::nullopt;
    return JobFinding{.kind = "pipeline_bubble",
                      .title = "Even the stage that waits least waits for the others " + share(waiting_ns),
                      .advice = "Use more micro-batches, or a schedule that interleaves the stages.",
                      .at_stake_ns = waiting_ns};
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
  std::vector<size_t> by_waiting_;  // The one that waits least comes first.
  size_t typical_ = 0;
};

bool do_all_send_steadily(const Job& job, const std::vector<size_t>& ranks) {
  std::vector<bool> is_send;
  is_send.reserve(job.functions.size());
  for (const std::string& name : job.functions)
    is_send.push_back(name == "Send" || name == "Recv" || name == "SendRecv");
  const auto is_steady_send = [&](const RankCall& call) {
    return is_send[call.function] && (job.steady.count() == 0 || job.steady.holds(call.iteration));
  };
  std::vector<bool> sends(job.ranks.size());
  for (const Channel& channel : job.channels) {
    for (const Channel::Member& member : channel.members)
      sends[member.rank] = sends[member.rank] || std::ranges::any_of(member.calls, is_steady_send);
  }
  return std::ranges::all_of(ranks, [&](size_t rank) -> bool { return sends[rank]; });
}

// Where ranks send to one another, those that run as many kernels are one stage. Otherwise there are no stages.
std::vector<std::vector<size_t>> pipeline_stages(const Job& job, const std::vector<size_t>& ranks) {
  if (!do_all_send_steadily(job, ranks)) return {};
  std::map<int64_t, std::vector<size_t>> by_passes;
  for (const size_t rank : ranks) by_passes[job.ranks[rank].steady.passes].push_back(rank);
  // Two stages have as many ranks each. Otherwise a few ranks do something more than the rest.
  if (by_passes.size() == 2 && by_passes.begin()->second.size() != by_passes.rbegin()->second.size()) return {};
  std::vector<std::vector<size_t>> stages;
  stages.reserve(by_passes.size());
  for (auto& entry : by_passes) stages.push_back(std::move(entry.second));
  return stages;
}

}  // namespace

std::vector<JobFinding> find_slow_ranks(const Job& job, const Progress& progress) {
  std::vector<size_t> ranks;
  for (size_t rank = 0; rank < job.ranks.size(); ++rank) {
    if (job.ranks[rank].steady.calls > 0) ranks.push_back(rank);
  }
  if (job.is_disturbed() || ranks.size() < 2) return {};
  const SpeedJudge judge(job, ranks, progress);
  const std::vector<std::vector<size_t>> stages = pipeline_stages(job, ranks);
  return stages.size() > 1 ? judge.judge_pipeline(stages) : judge.judge();
}

}  // namespace wg::capture
