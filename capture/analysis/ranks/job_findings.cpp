#include "capture/analysis/ranks/job_findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "capture/analysis/memory/memory_words.h"
#include "capture/analysis/ranks/job_faults.h"
#include "capture/analysis/stoppages.h"
#include "capture/analysis/time/kernel_names.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

template <typename Test>
std::vector<size_t> ranks_where(const Job& job, const Test& holds) {
  std::vector<size_t> ranks;
  for (size_t rank = 0; rank < job.ranks.size(); ++rank) {
    if (holds(rank)) ranks.push_back(rank);
  }
  return ranks;
}

// The job is as large as its largest communicator, its highest rank or any capture says.
std::vector<int64_t> missing_ranks(const Job& job) {
  constexpr int64_t kMostRanks = int64_t{1} << 20;
  int64_t size = std::min(job.ranks.back().rank, kMostRanks) + 1;
  for (const Channel& channel : job.channels) size = std::max(size, std::min(channel.size, kMostRanks));
  for (const JobCapture& capture : job.captures) size = std::max(size, std::min(capture.world_size, kMostRanks));
  std::vector<int64_t> missing;
  for (int64_t number = 0; number < size; ++number) {
    if (!std::ranges::binary_search(job.ranks, number, {}, &JobRank::rank)) missing.push_back(number);
  }
  return missing;
}

// What the capture's own report opens with.
void add_own_failures(const Job& job, size_t capture, bool are_waits_explained, std::vector<JobFinding>& findings) {
  const Reader reader(job.captures[capture].path);
  const auto add = [&](size_t rank, const auto& own, const std::string& detail, Id pass) -> JobFinding& {
    return findings.emplace_back(JobFinding{.kind = own.kind,
                                            .severity = own.severity,
                                            .title = fmt::format("On rank {}: {}", job.ranks[rank].rank, own.title),
                                            .detail = detail,
                                            .ranks = {rank},
                                            .rank = rank,
                                            .pass = pass});
  };
  for (const Finding& finding : list_memory_findings(reader)) {
    if (finding.severity == Severity::Fault || finding.kind == "out_of_memory")
      add(rank_of_pass(job, capture, reader, finding.pass), finding, finding.detail, finding.pass);
  }
  for (const Stoppage& stoppage : find_stoppages(reader)) {
    const auto is_waiting = [](const FrontLaunch& front) {
      return front.is_on_host || is_collective({.name = front.launch.name});
    };
    const bool only_waits =
        (stoppage.kind == "hang" || stoppage.kind == "in_flight") && std::ranges::any_of(stoppage.fronts, is_waiting);
    const auto rank = std::ranges::find_if(
        job.ranks, [&](const JobRank& one) { return one.capture == capture && one.process == stoppage.process; });
    if (only_waits && are_waits_explained) continue;
    const FrontLaunch* front = stoppage.fronts.empty() ? nullptr : &stoppage.fronts.front();
    JobFinding& added =
        add(rank != job.ranks.end() ? rank - job.ranks.begin() : rank_of_pass(job, capture, reader, 0), stoppage,
            front != nullptr ? describe(*front) : stoppage.detail, front != nullptr ? front->launch.pass : 0);
    added.advice = stoppage.advice;
    if (front != nullptr) added.source = front->site.source;
  }
}

// Waiting for a rank whose calls are unknown looks like transfer, and that rank may be the straggler.
std::vector<JobFinding> judge_known_ranks(const Job& job, const Progress& progress) {
  std::vector<JobFinding> findings = find_slow_ranks(job, progress);
  std::vector<int64_t> unknown = missing_ranks(job);
  for (const JobRank& rank : job.ranks) {
    if (rank.steady.calls == 0) unknown.push_back(rank.rank);
  }
  if (unknown.empty()) return findings;
  std::erase_if(findings, [](const JobFinding& one) { return one.kind == "exposed_communication"; });
  const std::string suspects = describe_rank_numbers(unknown) + ", whose calls are not known";
  for (JobFinding& finding : findings) {
    if (finding.kind == "straggler") finding.detail += " It may only be waiting for " + suspects + ".";
    if (finding.kind != "no_straggler") continue;
    finding.title = "The straggler may be " + suspects;
    finding.detail = "None of the other ranks holds the job up.";
  }
  return findings;
}

void add_findings_on_values_and_time(const Job& job, const Progress& progress, std::vector<JobFinding>& findings) {
  const auto add = [&](std::vector<JobFinding> more) { std::ranges::move(more, std::back_inserter(findings)); };
  if (std::ranges::any_of(job.captures, &JobCapture::has_snapshots)) {
    if (std::optional<JobFinding> first = find_job_faults(job, progress).first_nan)
      findings.push_back(std::move(*first));
  }
  add(judge_known_ranks(job, progress));
  add(list_job_gaps(job));
}

}  // namespace

std::string capitalised(std::string text) {
  if (!text.empty()) text.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(text.front())));
  return text;
}

std::vector<JobFinding> list_job_gaps(const Job& job) {
  std::vector<JobFinding> gaps;
  const auto add = [&](const char* kind, Severity severity, std::string title, std::string detail = {}) {
    gaps.push_back({kind, severity, std::move(title), std::move(detail)});
  };
  const auto add_for = [&](const std::vector<size_t>& ranks, const char* kind, Severity severity, const char* title,
                           const char* detail) {
    if (ranks.empty()) return;
    add(kind, severity, fmt::format("{} {}", title, describe_ranks(job, ranks)), detail);
    gaps.back().ranks = ranks;
  };
  for (const JobCapture& capture : job.captures) {
    if (!capture.error.empty())
      add("unreadable", Severity::Warning, capture.path + " is left out", capture.error + ".");
  }
  if (const std::vector<int64_t> missing = missing_ranks(job); !missing.empty()) {
    add("missing_ranks", Severity::Warning, "There is no capture of " + describe_rank_numbers(missing),
        "Time spent waiting for a missing rank counts as transfer.");
  }
  add_for(ranks_where(job, [&](size_t rank) { return rank > 0 && job.ranks[rank].rank == job.ranks[rank - 1].rank; }),
          "repeated_ranks", Severity::Note, "There is more than one process of",
          "The job was restarted, or the folder holds captures of another run.");
  add_for(ranks_where(job, [&](size_t rank) { return !job.capture_of(rank).is_complete; }), "incomplete",
          Severity::Warning, "The recording is incomplete for", "");
  add_for(ranks_where(job,
                      [&](size_t rank) { return job.capture_of(rank).is_complete && job.capture_of(rank).has_failed; }),
          "exit_status", Severity::Warning, "The program failed for", "");
  if (job.channels.empty()) {
    add("no_collectives", Severity::Note, "No collectives were found, so the ranks cannot be compared");
  } else if (job.is_disturbed()) {
    add("disturbed", Severity::Note, "Snapshots or counters disturbed the times",
        "Record again without them to find a straggler.");
  } else if (job.ranks.size() > 1) {
    add_for(ranks_where(job, [&](size_t rank) { return job.ranks[rank].whole.calls == 0; }), "unjoined_ranks",
            Severity::Note, "No finished collective is shared with", "");
  }
  if (std::ranges::count(job.channels, SequenceSource::Guessed, &Channel::source) > 0) {
    add("guessed", Severity::Note, "Collectives with no communicator are joined by their order",
        "That holds only if all ranks take part in each.");
  }
  int64_t timed = 0;
  int64_t joined = 0;
  for (const JobRank& rank : job.ranks) {
    timed += rank.timed_calls;
    joined += rank.whole.calls;
  }
  if (joined > 0 && joined < timed) {
    add("unjoined_calls", Severity::Note,
        fmt::format("Of the ranks' {} calls, {} found no partner on another rank", timed, timed - joined),
        "They count as neither transfer nor waiting.");
  }
  return gaps;
}

std::vector<JobFinding> find_failures(const Job& job, const Progress& progress) {
  // Those of the others are usually the same, or follow from these.
  constexpr int64_t kMostFindings = 8;
  std::vector<JobFinding> hangs = find_hangs(job);
  std::vector<JobFinding> findings;
  for (size_t capture = 0; capture < job.captures.size(); ++capture) {
    const JobCapture& known = job.captures[capture];
    if (!known.error.empty()) continue;
    progress("Looking for failed ranks", static_cast<int64_t>(capture), std::ssize(job.captures));
    if (known.has_halts || known.has_failed || !known.is_complete)
      add_own_failures(job, capture, !hangs.empty(), findings);
    if (std::ranges::count(findings, Severity::Fault, &JobFinding::severity) >= kMostFindings) break;
  }
  std::stable_partition(findings.begin(), findings.end(),
                        [](const JobFinding& one) { return one.severity == Severity::Fault; });
  if (std::ssize(findings) > kMostFindings) findings.resize(kMostFindings);
  std::ranges::move(hangs, std::back_inserter(findings));
  return findings;
}

std::vector<JobFinding> list_job_findings(const Job& job, const Progress& progress) {
  std::vector<JobFinding> findings = find_failures(job, progress);
  add_findings_on_values_and_time(job, progress, findings);
  return findings;
}

std::vector<JobFinding> list_findings_between_ranks(const Job& job, const Progress& progress) {
  std::vector<JobFinding> findings = find_hangs(job);
  add_findings_on_values_and_time(job, progress, findings);
  std::erase_if(findings, [](const JobFinding& one) { return one.kind == "incomplete" || one.kind == "exit_status"; });
  return findings;
}

}  // namespace wg::capture
