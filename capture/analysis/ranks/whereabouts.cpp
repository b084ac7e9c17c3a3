#include "capture/analysis/ranks/whereabouts.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/ranks/capture_scan.h"
#include "capture/analysis/scopes.h"
#include "capture/analysis/time/bottleneck_rules.h"
#include "capture/analysis/time/kernel_names.h"
#include "capture/store/halts.h"
#include "capture/store/job_folder.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

// By rank, the unfinished calls of stated communicators, in the order in which they were made.
std::vector<std::vector<CallPlace>> open_calls_of(const Job& job) {
  std::vector<std::vector<CallPlace>> open(job.ranks.size());
  for (const Channel& channel : job.channels) {
    if (channel.source != SequenceSource::Stated) continue;
    for (const Channel::Member& member : channel.members) {
      // They run in order, so one before a finished one has only lost its pass, or needed no kernel.
      bool has_later_finished = false;
      for (auto call = member.calls.rbegin(); call != member.calls.rend(); ++call) {
        const bool is_unfinished = call->state == RankCall::State::Unfinished;
        has_later_finished |= !is_unfinished;
        if (is_unfinished && (!has_later_finished || call->sequence == 0))
          open[member.rank].push_back({&channel, &member, &*call});
      }
    }
  }
  for (std::vector<CallPlace>& calls : open) {
    std::ranges::sort(calls, {},
                      [](const CallPlace& one) { return std::pair(one.call->start_ns, one.call->sequence); });
  }
  return open;
}

bool is_collective_launch(const UnfinishedLaunch& launch) { return is_collective({.name = launch.name}); }

// A launch has no pass while it is being recorded, and is then found by counting back from the last.
std::optional<CallPlace> call_of_first(const std::vector<const UnfinishedLaunch*>& collectives,
                                       const std::vector<CallPlace>& open) {
  if (const Id pass = collectives.front()->pass; pass != 0) {
    const auto found = std::ranges::find(open, pass, [](const CallPlace& one) { return one.call->pass; });
    if (found != open.end()) return *found;
  }
  const auto launched = std::ranges::count_if(
      open, [&](const CallPlace& one) { return one.call->start_ns <= collectives.back()->launched_ns; });
  if (launched == 0) return std::nullopt;
  return open[std::max<int64_t>(launched - std::ssize(collectives), 0)];
}

Standstill standstill_of(const Reader& reader, const std::vector<Halt>& halts, const JobRank& rank,
                         const std::vector<CallPlace>& open) {
  using State = UnfinishedLaunch::State;
  Standstill found;
  std::vector<const UnfinishedLaunch*> collectives;
  for (const Halt& halt : halts) {
    found.is_live |= halt.cause == Halt::Cause::Live;
    const UnfinishedLaunch* running = nullptr;
    for (const UnfinishedLaunch& launch : halt.launches) {
      if (!is_queue_of(reader, launch.queue, rank)) continue;
      if (reader.queues()[launch.queue].is_host) {
        found.host_call = launch.name;
        found.stack = launch.stack;
        found.waited_ns = halt.seen_ns - launch.since_ns;
        continue;
      }
      if (is_collective_launch(launch)) collectives.push_back(&launch);
      const bool is_running = launch.state == State::Running || launch.state == State::Unseen;
      if (is_running && (running == nullptr || (is_collective_launch(launch) && !is_collective_launch(*running))))
        running = &launch;
    }
    if (running == nullptr) continue;
    found.waited_ns = halt.seen_ns - running->since_ns;
    // Where the device was not watched, the first unfinished launch may well have finished.
    if (is_collective_launch(*running) || (running->state == State::Unseen && !collectives.empty())) continue;
    found.kernel = running->name;
    found.is_other_work = !running->is_kernel();
    found.pass = running->pass;
    found.stack = running->stack;
  }
  if (!collectives.empty()) {
    found.call = call_of_first(collectives, open);
  } else if (!open.empty() && !open.back().call->is_launched && !reader.complete() &&
             open.back().call->start_ns > rank.last_entry_ns) {
    // NCCL connects to its peers in a first call, before it launches anything.
    found.call = open.back();
    found.is_live = is_being_written(reader.path());
  }
  return found;
}

std::string at_source(const std::string& source) { return source.empty() ? "" : " at " + source; }

Whereabouts last_seen(const Job& job, size_t rank) {
  const Reader reader(job.capture_of(rank).path);
  const Id run = typical_run(reader);
  Pass last;
  Event latest{.start_ns = INT64_MIN};
  if (run != 0) {
    reader.for_each_pass(run, [&](const Pass& pass) {
      if (is_queue_of(reader, pass.queue, job.ranks[rank])) last = pass;
    });
    reader.for_each_event(run, [&](const Event& event) {
      const bool is_on_host = event.kind != "copy" && event.kind != "fill";
      if (is_on_host && event.stack != 0 && event.start_ns > latest.start_ns &&
          is_queue_of(reader, event.queue, job.ranks[rank]))
        latest = event;
    });
  }
  if (last.id == 0) return {"had launched nothing."};
  SourceLines lines(reader);
  const std::optional<int64_t> iteration = IterationNumbers(reader).of(last);
  Whereabouts found{
      fmt::format("last launched {}{}{}.", shortened(reader.launch(last.launch).name), at_source(lines.of(last.stack)),
                  iteration ? fmt::format(", in iteration {}", *iteration) : ""),
      last.id, lines.of(last.stack)};
  if (latest.start_ns + latest.duration_ns > last.start_ns && !lines.of(latest.stack).empty()) {
    found.source = lines.of(latest.stack);
    found.text += fmt::format(" Its host was last seen{} at {}.", latest.kind == "host" ? "" : " in " + latest.name,
                              found.source);
  }
  if (job.capture_of(rank).is_complete) found.text += " Then its program ended.";
  return found;
}

}  // namespace

std::vector<Standstill> find_standstills(const Job& job) {
  const std::vector<std::vector<CallPlace>> open = open_calls_of(job);
  std::vector<Standstill> found(job.ranks.size());
  if (std::ranges::all_of(open, &std::vector<CallPlace>::empty) &&
      std::ranges::none_of(job.captures, &JobCapture::has_halts))
    return found;
  std::vector<std::vector<size_t>> by_capture(job.captures.size());
  for (size_t rank = 0; rank < job.ranks.size(); ++rank) by_capture[job.ranks[rank].capture].push_back(rank);
  for (size_t capture = 0; capture < by_capture.size(); ++capture) {
    if (by_capture[capture].empty()) continue;
    const Reader reader(job.captures[capture].path);
    const std::vector<Halt> halts = read_halts(reader);
    for (const size_t rank : by_capture[capture])
      found[rank] = standstill_of(reader, halts, job.ranks[rank], open[rank]);
  }
  return found;
}

Whereabouts describe_whereabouts(const Job& job, size_t rank, const Standstill& standstill) {
  if (!standstill.kernel.empty()) {
    const Reader reader(job.capture_of(rank).path);
    const std::string source = SourceLines(reader).of(standstill.stack);
    return {fmt::format("is still in {}{}{}.", standstill.is_other_work ? "" : "the kernel ",
                        shortened(standstill.kernel), at_source(source)),
            standstill.pass, source};
  }
  if (!standstill.call && !standstill.host_call.empty()) {
    const Reader reader(job.capture_of(rank).path);
    const std::string source = SourceLines(reader).of(standstill.stack);
    return {fmt::format("waits in {}{}.", standstill.host_call, at_source(source)), 0, source};
  }
  if (!standstill.call) return last_seen(job, rank);
  const auto& [channel, member, call] = *standstill.call;
  const std::string source = sources_of_calls(job, *member)[call - member->calls.data()];
  return {fmt::format("waits in {} of the communicator {}{}.", describe(job, *call), channel->name,
                      describe_place(source, *call)),
          call->pass, source};
}

std::string describe(const Job& job, const RankCall& call) {
  return job.functions[call.function] + (call.sequence > 0 ? fmt::format(" {}", call.sequence) : "") +
         (call.bytes > 0 ? fmt::format(" ({})", format_bytes(call.bytes)) : "");
}

std::vector<std::string> sources_of_calls(const Job& job, const Channel::Member& member) {
  const Reader reader(job.capture_of(member.rank).path);
  std::vector<std::pair<int64_t, Id>> stacks;  // With their sequence numbers.
  for_each_collective(reader, member.communicator.id, [&](const Collective& call) {
    if (call.communicator == member.communicator.id) stacks.emplace_back(call.sequence, call.stack);
  });
  // A capture that is still being written may have gained calls.
  stacks.resize(member.calls.size(), {INT64_MAX, 0});
  std::ranges::stable_sort(stacks, {}, &std::pair<int64_t, Id>::first);
  SourceLines lines(reader);
  std::vector<std::string> sources;
  sources.reserve(stacks.size());
  for (const auto& one : stacks) sources.push_back(lines.of(one.second));
  return sources;
}

std::string describe_place(const std::string& source, const RankCall& call) {
  return at_source(source) + (call.iteration > 0 ? fmt::format(", in iteration {}", call.iteration) : "");
}

}  // namespace wg::capture
