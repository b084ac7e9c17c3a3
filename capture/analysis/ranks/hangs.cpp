// The findings on ranks that did not enter a collective or the making of a communicator, or entered another call than
// the rest.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "capture/analysis/ranks/functions.h"
#include "capture/analysis/ranks/job_findings.h"
#include "capture/analysis/ranks/joining.h"
#include "capture/analysis/ranks/whereabouts.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

// A job that is stopped by hand always has some ranks waiting for others, but not for this long.
constexpr int64_t kHangNs = 1'000'000'000;
constexpr size_t kMostHangs = 8;

// A call that some ranks are in, or were in until NCCL was told to give up.
struct StuckCall {
  CallPlace place;  // On the first of those ranks.
  std::vector<size_t> inside;
  std::vector<size_t> absent;
  std::optional<int64_t> waited_ns;
  bool is_live = false;
  bool has_ended = false;
};

int64_t last_sequence_of(const Channel::Member& member) {
  return member.calls.empty() ? 0 : member.calls.back().sequence;
}

const Channel::Member* member_of(const Channel& channel, size_t rank) {
  const auto found = std::ranges::lower_bound(channel.members, rank, {}, &Channel::Member::rank);
  return found != channel.members.end() && found->rank == rank ? &*found : nullptr;
}

JobFinding about_call(const Job& job, const char* kind, const CallPlace& place) {
  return {.kind = kind,
          .severity = Severity::Fault,
          .communicator = place.channel->name,
          .sequence = place.call->sequence,
          .function = job.functions[place.call->function]};
}

std::string describe_entry(const Job& job, const Channel::Member& member, const RankCall& call) {
  return describe(job, call) + describe_place(sources_of_calls(job, member)[&call - member.calls.data()], call);
}

std::optional<JobFinding> find_mismatch(const Job& job, const Channel& channel) {
  if (channel.source != SequenceSource::Stated || !channel.members.front().communicator.parent.empty())
    return std::nullopt;
  const auto form_of = [](const Participant& one) { return std::pair(one.call->function, one.call->bytes); };
  std::vector<Participant> first;
  for_each_call(channel, [&](JoinedCall call) {
    const auto differs = [&](const Participant& one) { return form_of(one) != form_of(call.front()); };
    if (first.empty() && std::ranges::any_of(call, differs)) first.assign(call.begin(), call.end());
  });
  if (first.empty()) return std::nullopt;
  std::map<std::pair<uint16_t, int64_t>, std::vector<size_t>> ranks_by_form;
  for (const Participant& one : first) ranks_by_form[form_of(one)].push_back(one.rank);
  // Between equally many, those with the earlier iteration have left nothing out.
  const Participant& usual = *std::ranges::max_element(first, {}, [&](const Participant& one) {
    return std::pair(ranks_by_form[form_of(one)].size(), -one.call->iteration);
  });
  const Participant& odd =
      *std::ranges::find_if(first, [&](const Participant& one) { return form_of(one) != form_of(usual); });
  const Channel::Member& odd_member = *member_of(channel, odd.rank);
  JobFinding finding = about_call(job, "collective_mismatch", {&channel, nullptr, usual.call});
  for (const Participant& one : first) {
    if (form_of(one) != form_of(usual)) finding.ranks.push_back(one.rank);
  }
  finding.title =
      fmt::format("{} entered another collective in place of {} of the communicator {}",
                  capitalised(describe_ranks(job, finding.ranks)), describe(job, *usual.call), channel.name);
  finding.detail = fmt::format("Rank {} entered {}. {} entered {}.", job.ranks[odd.rank].rank,
                               describe_entry(job, odd_member, *odd.call),
                               capitalised(describe_ranks(job, ranks_by_form[form_of(usual)])),
                               describe_entry(job, *member_of(channel, usual.rank), *usual.call));
  finding.advice = "NCCL pairs calls by their order alone, so this hangs or gives wrong values.";
  finding.rank = odd.rank;
  finding.pass = odd.call->pass;
  finding.source = sources_of_calls(job, odd_member)[odd.call - odd_member.calls.data()];
  return finding;
}

// A rank that leaves a call out pairs its later ones with the others' earlier ones, and lacks one only at the end.
std::string find_step_out(const Job& job, const Channel::Member& absent, const Channel::Member& present) {
  const std::vector<std::string> own_sources = sources_of_calls(job, absent);
  const std::vector<std::string> other_sources = sources_of_calls(job, present);
  bool were_in_step = false;
  for (const RankCall& own : absent.calls) {
    const RankCall* other = present.find(own.sequence);
    if (other == nullptr) continue;
    const std::string& own_source = own_sources[&own - absent.calls.data()];
    const std::string& other_source = other_sources[other - present.calls.data()];
    const bool is_ahead = other->iteration > 0 && own.iteration > other->iteration;
    const bool is_in_step = own_source == other_source && !is_ahead;
    if (were_in_step && !is_in_step) {
      return fmt::format(" It may have left out call {}: rank {} made that{}, and rank {}{}.", own.sequence,
                         job.ranks[present.rank].rank, describe_place(other_source, *other),
                         job.ranks[absent.rank].rank, describe_place(own_source, own));
    }
    // Ranks that run different code are never in step.
    if (!is_in_step) break;
    were_in_step = true;
  }
  return {};
}

class HangFinder {
 public:
  explicit HangFinder(const Job& job) : job_(job), standstills_(find_standstills(job)) {}

  std::vector<JobFinding> find() {
    std::vector<JobFinding> findings;
    std::set<const Channel*> mismatched;
    for (const Channel& channel : job_.channels) {
      std::optional<JobFinding> mismatch = findings.size() < kMostHangs ? find_mismatch(job_, channel) : std::nullopt;
      if (!mismatch) continue;
      mismatched.insert(&channel);
      findings.push_back(std::move(*mismatch));
    }
    std::set<size_t> blamed;
    for (const StuckCall& stuck : first_causes(stuck_calls())) {
      const bool is_new =
          stuck.absent.empty() ? !mismatched.contains(stuck.place.channel) : !blamed.contains(stuck.absent.front());
      blamed.insert(stuck.absent.begin(), stuck.absent.end());
      // Before a first launch, nothing tells how long a job that is still running has waited.
      const bool is_brief = !stuck.has_ended && stuck.waited_ns.value_or(stuck.is_live ? 0 : kHangNs) < kHangNs;
      if (!is_new || findings.size() >= 2 * kMostHangs || (is_brief && stuck.absent.empty())) continue;
      findings.push_back(describe_stuck(stuck));
      if (is_brief) findings.back().severity = Severity::Warning;
    }
    if (std::optional<JobFinding> finding = findings.empty() ? find_wait_on_host() : std::nullopt)
      findings.push_back(std::move(*finding));
    return findings;
  }

 private:
  // A communicator that is still being made has no name and no known ranks, so any rank that is elsewhere may be
  // missed.
  std::optional<JobFinding> find_wait_on_host() const {
    // Making one takes seconds on many hosts.
    constexpr int64_t kHangWhileLiveNs = 10 * kHangNs;
    std::vector<size_t> inside;
    std::vector<size_t> absent;
    for (size_t rank = 0; rank < standstills_.size(); ++rank)
      (standstills_[rank].host_call.empty() ? absent : inside).push_back(rank);
    if (inside.empty()) return std::nullopt;
    const size_t longest = std::ranges::max(inside, {}, [&](size_t rank) { return standstills_[rank].waited_ns; });
    const Standstill& standstill = standstills_[longest];
    const int64_t waited_ns = standstill.waited_ns.value_or(0);
    const size_t shown = absent.empty() ? longest : absent.front();
    const Whereabouts where = describe_whereabouts(job_, shown, standstills_[shown]);
    const std::string source = describe_whereabouts(job_, longest, standstill).source;
    JobFinding finding{
        .kind = absent.empty() ? "communicator_hang" : "missed_communicator",
        .severity =
            waited_ns >= (standstill.is_live ? kHangWhileLiveNs : kHangNs) ? Severity::Fault : Severity::Warning,
        .detail = fmt::format("{} entered it{}, and waited {}.", capitalised(describe_ranks(job_, inside)),
                              describe_place(source, {}), format_duration(static_cast<double>(waited_ns))),
        .ranks = absent,
        .rank = shown,
        .pass = where.pass,
        .source = where.source,
        .function = standstill.host_call};
    if (absent.empty()) {
      finding.title = standstill.host_call + (standstill.is_live ? " has not returned" : " never returned");
      finding.advice =
          "Every rank that has a capture entered it. Look for one that has none, for ranks that make their "
          "communicators in different orders, and to the network, with NCCL_DEBUG=INFO.";
    } else {
      finding.title =
          fmt::format("{} did not enter {}", capitalised(describe_ranks(job_, absent)), standstill.host_call);
      finding.detail += fmt::format(" Rank {} {}", job_.ranks[shown].rank, where.text);
      finding.advice =
          "It waits for every rank of its communicator. Which ranks those are is not known before that is made.";
    }
    return finding;
  }

  // Those that have to take part, as far as they have captures.
  std::vector<size_t> ranks_of(const CallPlace& place) const {
    const Communicator& own = place.member->communicator;
    const auto parent = std::ranges::lower_bound(job_.channels, own.parent, {}, &Channel::name);
    const bool has_parent = parent != job_.channels.end() && parent->name == own.parent;
    std::vector<size_t> ranks;
    if (place.call->sequence == 0) return ranks;
    for (const Channel::Member& member : has_parent ? parent->members : place.channel->members) {
      if (!has_parent || own.peer < 0 || member.communicator.rank == own.peer) ranks.push_back(member.rank);
    }
    return ranks;
  }

  // Puts a rank that was not seen in the call inside or among the absent, unless it is past it.
  void add_other_rank(StuckCall& stuck, size_t rank) const {
    const int64_t sequence = stuck.place.call->sequence;
    const Channel::Member* member = member_of(*stuck.place.channel, rank);
    if (member == nullptr || last_sequence_of(*member) < sequence) return stuck.absent.push_back(rank);
    const RankCall& call = *std::ranges::lower_bound(member->calls, sequence, {}, &RankCall::sequence);
    if (call.has_ended()) return;
    // Its recorder may not have noticed the standstill yet. A call before its standstill ran, and only lacks its times.
    const std::optional<CallPlace>& current = standstills_[rank].call;
    if (!current) return stuck.inside.push_back(rank);
    if (call.start_ns >= current->call->start_ns) stuck.absent.push_back(rank);
  }

  std::vector<StuckCall> unfinished_calls() const {
    std::map<std::pair<const Channel*, int64_t>, StuckCall> calls;
    for (size_t rank = 0; rank < standstills_.size(); ++rank) {
      const Standstill& standstill = standstills_[rank];
      if (!standstill.is_in_collective()) continue;
      const CallPlace& place = *standstill.call;
      StuckCall& stuck = calls.try_emplace({place.channel, place.call->sequence}, StuckCall{place}).first->second;
      stuck.inside.push_back(rank);
      stuck.waited_ns = std::max(stuck.waited_ns, standstill.waited_ns);
      stuck.is_live |= standstill.is_live;
    }
    std::vector<StuckCall> list;
    for (auto& entry : calls) {
      StuckCall& stuck = entry.second;
      const std::set<size_t> seen(stuck.inside.begin(), stuck.inside.end());
      for (const size_t rank : ranks_of(stuck.place)) {
        if (!seen.contains(rank)) add_other_rank(stuck, rank);
      }
      list.push_back(std::move(stuck));
    }
    return list;
  }

  // A watchdog has NCCL end the call, and one with a root may not need the absent rank at all.
  std::optional<StuckCall> ended_without_some(const Channel& channel) const {
    if (channel.source != SequenceSource::Stated) return std::nullopt;
    const auto [shortest, longest] = std::ranges::minmax_element(channel.members, {}, last_sequence_of);
    if (longest->calls.empty()) return std::nullopt;
    const std::vector<size_t> ranks = ranks_of({&channel, &*longest, &longest->calls.back()});
    const auto is_member = [&](size_t rank) { return member_of(channel, rank) != nullptr; };
    const int64_t common = std::ranges::all_of(ranks, is_member) ? last_sequence_of(*shortest) : 0;
    const auto is_whole = [&](size_t rank) {
      return job_.capture_of(rank).is_complete && !job_.capture_of(rank).is_partial;
    };
    const auto is_cut_on_purpose = [&](size_t rank) {
      return job_.capture_of(rank).is_complete && job_.capture_of(rank).is_partial;
    };
    if (std::ranges::any_of(ranks, is_cut_on_purpose)) return std::nullopt;
    const bool are_all_known = longest->communicator.parent.empty() && std::ranges::all_of(ranks, is_whole);
    const auto found = std::ranges::find_if(longest->calls, [&](const RankCall& call) {
      return call.sequence > common && call.state != RankCall::State::Unfinished &&
             (are_all_known || call.duration_ns >= kHangNs);
    });
    if (found == longest->calls.end()) return std::nullopt;
    StuckCall stuck{.place = {&channel, &*longest, &*found},
                    .inside = {longest->rank},
                    .waited_ns = found->duration_ns,
                    .has_ended = true};
    for (const size_t rank : ranks) {
      const Channel::Member* member = member_of(channel, rank);
      (member != nullptr && last_sequence_of(*member) >= found->sequence ? stuck.inside : stuck.absent).push_back(rank);
    }
    if (stuck.absent.empty()) return std::nullopt;
    return stuck;
  }

  std::vector<StuckCall> stuck_calls() const {
    std::vector<StuckCall> calls;
    for (const Channel& channel : job_.channels) {
      if (std::optional<StuckCall> stuck = ended_without_some(channel)) calls.push_back(std::move(*stuck));
    }
    std::ranges::move(unfinished_calls(), std::back_inserter(calls));
    return calls;
  }

  // A rank that is absent because it waits in another call is no cause, unless they wait for one another.
  static std::vector<StuckCall> first_causes(const std::vector<StuckCall>& calls) {
    std::set<size_t> waiting;
    for (const StuckCall& stuck : calls) waiting.insert(stuck.inside.begin(), stuck.inside.end());
    std::vector<StuckCall> causes;
    for (StuckCall stuck : calls) {
      const bool lacks_none = stuck.absent.empty();
      std::erase_if(stuck.absent, [&](size_t rank) { return waiting.contains(rank); });
      if (lacks_none || !stuck.absent.empty()) causes.push_back(std::move(stuck));
    }
    std::stable_partition(causes.begin(), causes.end(), [](const StuckCall& stuck) { return !stuck.absent.empty(); });
    if (causes.empty() && !calls.empty())
      causes.push_back(std::ranges::max(calls, {}, [](const StuckCall& stuck) { return stuck.inside.size(); }));
    return causes;
  }

  JobFinding describe_stuck(const StuckCall& stuck) const {
    const auto& [channel, member, call] = stuck.place;
    const std::string name = fmt::format("{} of the communicator {}", describe(job_, *call), channel->name);
    const std::string source = sources_of_calls(job_, *member)[call - member->calls.data()];
    JobFinding finding = about_call(job_, stuck.absent.empty() ? "collective_hang" : "missed_collective", stuck.place);
    finding.detail = fmt::format(
        "{} entered it{}{}.", capitalised(describe_ranks(job_, stuck.inside)), describe_place(source, *call),
        stuck.waited_ns ? ", and waited " + format_duration(static_cast<double>(*stuck.waited_ns)) : "");
    if (stuck.absent.empty()) {
      finding.title = name + (stuck.is_live ? " has not finished" : " never finished");
      const bool has_all = call->sequence > 0 && std::ssize(channel->members) >= channel->size;
      finding.advice = has_all ? "Every rank entered it, so look to the network, with NCCL_DEBUG=INFO."
                               : "The ranks that it waits for are not known, or have no capture.";
      finding.rank = member->rank;
      finding.pass = call->pass;
      finding.source = source;
      return finding;
    }
    const size_t first = stuck.absent.front();
    const Whereabouts where = describe_whereabouts(job_, first, standstills_[first]);
    finding.title = fmt::format("{} did not enter {}", capitalised(describe_ranks(job_, stuck.absent)), name);
    finding.detail += fmt::format(" Rank {} {}", job_.ranks[first].rank, where.text);
    const Channel::Member* absent = member_of(*channel, first);
    if (absent != nullptr && !is_point_to_point(job_.functions[call->function]))
      finding.detail += find_step_out(job_, *absent, *member);
    if (standstills_[first].is_in_collective())
      finding.advice = "They wait for one another. Every rank must make its calls in the same order.";
    finding.ranks = stuck.absent;
    finding.rank = first;
    finding.pass = where.pass;
    finding.source = where.source;
    return finding;
  }

  const Job& job_;
  std::vector<Standstill> standstills_;
};

}  // namespace

std::vector<JobFinding> find_hangs(const Job& job) { return HangFinder(job).find(); }

}  // namespace wg::capture
