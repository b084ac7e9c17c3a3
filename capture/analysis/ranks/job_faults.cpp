#include "capture/analysis/ranks/job_faults.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/ranks/capture_scan.h"
#include "capture/analysis/ranks/parallel.h"
#include "capture/analysis/ranks/whereabouts.h"
#include "capture/analysis/values/faults.h"
#include "capture/analysis/values/origin.h"

namespace wg::capture {
namespace {

bool is_about_non_finite(const RankFault& one) { return one.fault.kind == "nan" || one.fault.kind == "inf"; }

std::optional<Snapshot> non_finite_at(const Reader& reader, Id pass, Moment moment) {
  for (const Snapshot& snapshot : pass != 0 ? reader.snapshots(pass) : std::vector<Snapshot>()) {
    if (snapshot.moment == moment && snapshot.value.stats.nan_count + snapshot.value.stats.inf_count > 0)
      return snapshot;
  }
  return std::nullopt;
}

// The rank's collectives from that pass on, in order.
std::vector<CallPlace> calls_from(const Job& job, size_t rank, Id pass, size_t most) {
  std::vector<CallPlace> calls;
  for (const Channel& channel : job.channels) {
    for (const Channel::Member& member : channel.members) {
      if (member.rank != rank) continue;
      for (const RankCall& call : member.calls) {
        if (call.pass >= pass) calls.push_back({&channel, &member, &call});
      }
    }
  }
  std::ranges::sort(calls, {}, [](const CallPlace& one) { return one.call->pass; });
  calls.resize(std::min(calls.size(), most));
  return calls;
}

std::optional<CallPlace> call_at(const Job& job, size_t rank, Id pass) {
  const std::vector<CallPlace> calls = calls_from(job, rank, pass, 1);
  return !calls.empty() && calls.front().call->pass == pass ? std::optional(calls.front()) : std::nullopt;
}

// The other ranks whose part of the call holds a NaN or an infinity at that moment.
std::vector<std::pair<size_t, Snapshot>> peers_with_non_finite(const Job& job, const CallPlace& place, Moment moment) {
  std::vector<std::pair<size_t, Snapshot>> peers;
  std::optional<Reader> reader;
  for (const Channel::Member& member : place.channel->members) {
    const RankCall* call = &member != place.member ? member.find(place.call->sequence) : nullptr;
    if (call == nullptr) continue;
    if (const std::string& path = job.capture_of(member.rank).path; !reader || reader->path() != path)
      reader.emplace(path);
    if (std::optional<Snapshot> found = non_finite_at(*reader, call->pass, moment))
      peers.emplace_back(member.rank, std::move(*found));
  }
  return peers;
}

struct Maker {
  size_t rank = 0;
  Id pass = 0;
  std::string words;  // What it did, where no fault of its own says so.
};

// A rank that only sends a NaN away has no fault of its own, so the search goes on in its capture.
Maker find_maker(const Job& job, const RankFault& first, const Progress& progress) {
  constexpr int kMostHops = 64;
  Maker maker{first.rank, first.fault.pass};
  for (int hop = 0; hop < kMostHops; ++hop) {
    const std::optional<CallPlace> call = call_at(job, maker.rank, maker.pass);
    const auto senders =
        call ? peers_with_non_finite(job, *call, Moment::Before) : std::vector<std::pair<size_t, Snapshot>>();
    if (senders.empty()) break;
    const auto& [rank, snapshot] = senders.front();
    const Reader reader(job.capture_of(rank).path);
    const ValueOrigin origin = find_origin(reader, {snapshot.pass, snapshot.slot, Moment::Before}, progress);
    const bool has_pass = !origin.steps.empty() && origin.steps.back().kind == OriginStep::Kind::Pass;
    maker = {rank, snapshot.pass, origin.summary};
    if (has_pass)
      maker = {rank_of_pass(job, job.ranks[rank].capture, reader, origin.steps.back().pass), origin.steps.back().pass,
               origin.summary};
    if (!has_pass || origin.cause != ValueOrigin::Cause::OtherRank) break;
  }
  return maker;
}

JobFinding describe_first(const Job& job, const RankFault& first, const Maker& maker) {
  constexpr size_t kMostCalls = 4096;
  const Reader reader(job.capture_of(maker.rank).path);
  const PassSite site = PassSites(reader).of(maker.pass);
  const std::string what = first.fault.kind == "nan" ? "NaN" : "infinity";
  const std::string place = describe(site);
  JobFinding finding{.kind = "first_" + first.fault.kind,
                     .severity = Severity::Fault,
                     .title = fmt::format("Rank {} made the first {}, in pass {} ({}){}{}", job.ranks[maker.rank].rank,
                                          what, maker.pass, reader.launch(reader.pass(maker.pass).launch).name,
                                          place.empty() ? "" : ": ", place),
                     .detail = maker.words.empty() ? headline(reader, first.fault) + "." : maker.words,
                     .ranks = {maker.rank},
                     .rank = maker.rank,
                     .pass = maker.pass,
                     .source = site.source};
  if (const std::optional<CallPlace> call = maker.words.empty() ? call_at(job, maker.rank, maker.pass) : std::nullopt) {
    finding.title =
        fmt::format("The first {} comes out of {}, and no recorded rank sent one", what, describe(job, *call->call));
    finding.detail = "The sum overflows, or the rank that sent it has no snapshots.";
    finding.ranks.clear();
    return finding;
  }
  for (const CallPlace& call : calls_from(job, maker.rank, maker.pass, kMostCalls)) {
    if (!non_finite_at(reader, call.call->pass, Moment::Before)) continue;
    std::vector<size_t> receivers;
    for (const auto& peer : peers_with_non_finite(job, call, Moment::After)) receivers.push_back(peer.first);
    if (receivers.empty()) continue;
    finding.detail += fmt::format(" {} of the communicator {} hands it to {}.", describe(job, *call.call),
                                  call.channel->name, describe_ranks(job, receivers));
    finding.communicator = call.channel->name;
    finding.sequence = call.call->sequence;
    finding.function = job.functions[call.call->function];
    break;
  }
  return finding;
}

struct CaptureFaults {
  std::vector<RankFault> made;
  std::vector<RankFault> received;  // Those of collectives.
  Coverage coverage;
};

CaptureFaults faults_of_capture(const Job& job, size_t capture, const Progress& progress) {
  const Reader reader(job.captures[capture].path);
  FaultList list = list_faults(reader, progress);
  const std::vector<bool> is_collective = collective_launches(reader);
  CaptureFaults found{.coverage = std::move(list.coverage)};
  for (Fault& fault : list.faults) {
    if (fault.severity == Severity::Note || fault.pass == 0) continue;
    const Pass pass = reader.pass(fault.pass);
    RankFault own{rank_of_pass(job, capture, reader, pass.id), std::move(fault),
                  job.captures[capture].clock.job_time_ns(pass.start_ns + pass.duration_ns)};
    const bool is_received =
        is_collective[pass.launch] && is_about_non_finite(own) && own.fault.moment == Moment::After;
    (is_received ? found.received : found.made).push_back(std::move(own));
  }
  return found;
}

}  // namespace

size_t rank_of_pass(const Job& job, size_t capture, const Reader& reader, Id pass) {
  const int64_t queue = pass != 0 ? reader.pass(pass).queue : -1;
  std::optional<size_t> first;
  for (size_t rank = 0; rank < job.ranks.size(); ++rank) {
    if (job.ranks[rank].capture != capture) continue;
    if (is_queue_of(reader, queue, job.ranks[rank])) return rank;
    if (!first) first = rank;
  }
  return first.value_or(0);
}

JobFaults find_job_faults(const Job& job, const Progress& progress) {
  std::vector<CaptureFaults> captures(job.captures.size());
  for_each_in_parallel(captures.size(), "Looking for faults", progress, [&](size_t capture, const Progress& inner) {
    if (job.captures[capture].error.empty()) captures[capture] = faults_of_capture(job, capture, inner);
  });
  JobFaults found;
  std::vector<RankFault> received;
  for (CaptureFaults& capture : captures) {
    for (RankFault& one : capture.made)
      (one.fault.severity == Severity::Fault ? found.faults : found.warnings).push_back(std::move(one));
    std::ranges::copy_if(capture.received, std::back_inserter(received),
                         [](const RankFault& one) { return one.fault.severity == Severity::Fault; });
    found.coverage.push_back(std::move(capture.coverage));
  }
  for (std::vector<RankFault>* list : {&found.faults, &found.warnings, &received})
    std::ranges::stable_sort(*list, {}, &RankFault::time_ns);
  const auto made = std::ranges::find_if(found.faults, is_about_non_finite);
  const bool is_made_first =
      made != found.faults.end() && (received.empty() || made->time_ns <= received.front().time_ns);
  if (!is_made_first && received.empty()) return found;
  const RankFault first = is_made_first ? *made : received.front();
  const Maker maker = is_made_first ? Maker{first.rank, first.fault.pass} : find_maker(job, first, progress);
  found.first_nan = describe_first(job, first, maker);
  const auto is_the_makers = [&](const RankFault& one) {
    return one.rank == maker.rank && one.fault.pass == maker.pass;
  };
  if (std::ranges::none_of(found.faults, is_the_makers)) found.faults.insert(found.faults.begin(), first);
  return found;
}

}  // namespace wg::capture
