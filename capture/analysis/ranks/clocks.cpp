#include "capture/analysis/ranks/clocks.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <span>

#include "capture/analysis/ranks/functions.h"

namespace wg::capture {
namespace {

double middle_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// A sample of them.
std::vector<CallEnds> common_ends(const Job& job, const Channel::Member& known, const Channel::Member& own,
                                  bool takes_any) {
  constexpr size_t kMostSamples = 768;
  std::vector<CallEnds> ends;
  for (size_t index = 0; index < own.calls.size(); index += own.calls.size() / kMostSamples + 1) {
    const RankCall& call = own.calls[index];
    const RankCall* same = known.find(call.sequence);
    if (same != nullptr && call.has_ended() && same->has_ended() &&
        (takes_any || ends_together(job.functions[call.function])))
      ends.push_back({same->end_ns(), call.end_ns()});
  }
  return ends;
}

using Membership = std::pair<const Channel*, const Channel::Member*>;

// Goes on from the captures that are aligned already. `memberships` are by capture.
void spread_clocks(Job& job, const std::vector<std::vector<Membership>>& memberships, bool takes_any) {
  // A few ends, or those of sends, do not tell how good a clock is.
  constexpr size_t kLeastEnds = 4;
  constexpr double kUnknownSpreadNs = 1e9;
  std::deque<size_t> aligned;
  for (size_t capture = 0; capture < job.captures.size(); ++capture) {
    if (job.captures[capture].clock.is_aligned) aligned.push_back(capture);
  }
  for (; !aligned.empty(); aligned.pop_front()) {
    for (const auto& [channel, known] : memberships[aligned.front()]) {
      for (const Channel::Member& member : channel->members) {
        const size_t capture = job.ranks[member.rank].capture;
        Clock& clock = job.captures[capture].clock;
        if (clock.is_aligned) continue;
        const std::vector<CallEnds> ends = common_ends(job, *known, member, takes_any);
        if (ends.empty()) continue;
        clock = fit_clock(ends, job.captures[aligned.front()].clock);
        if (takes_any || ends.size() < kLeastEnds) clock.spread_ns += kUnknownSpreadNs;
        aligned.push_back(capture);
      }
    }
  }
}

}  // namespace

Clock fit_clock(std::span<const CallEnds> ends, const Clock& known) {
  // Quartz is within this of true. Over a short time, a slope would only follow the noise.
  constexpr double kMostDrift = 200e-6;
  constexpr int64_t kLeastSpanNs = 1'000'000'000;
  constexpr size_t kLeastForDrift = 30;
  const auto middle = [](std::span<const CallEnds> some, const auto& value_of) {
    std::vector<double> values(some.size());
    std::ranges::transform(some, values.begin(), value_of);
    return middle_of(std::move(values));
  };
  Clock clock{.is_aligned = true};
  const auto miss_ns = [&](const CallEnds& end) {
    return known.job_time_ns(end.known_ns) - clock.job_time_ns(end.own_ns);
  };
  const auto time_ns = [](const CallEnds& end) { return static_cast<double>(end.own_ns); };
  if (ends.size() >= kLeastForDrift) {
    const auto early = ends.first(ends.size() / 3);
    const auto late = ends.last(ends.size() / 3);
    if (const double span_ns = middle(late, time_ns) - middle(early, time_ns); span_ns >= kLeastSpanNs)
      clock.drift = std::clamp((middle(late, miss_ns) - middle(early, miss_ns)) / span_ns, -kMostDrift, kMostDrift);
  }
  clock.offset_ns = middle(ends, miss_ns);
  clock.spread_ns = known.spread_ns + middle(ends, [&](const CallEnds& end) { return std::abs(miss_ns(end)); });
  return clock;
}

void align_clocks(Job& job) {
  if (job.ranks.empty()) return;
  std::vector<std::vector<Membership>> memberships(job.captures.size());
  for (const Channel& channel : job.channels) {
    for (const Channel::Member& member : channel.members)
      memberships[job.ranks[member.rank].capture].emplace_back(&channel, &member);
  }
  // The most certain links come first.
  for (std::vector<Membership>& own : memberships) {
    std::ranges::stable_sort(own, std::greater{}, [](const Membership& one) {
      return std::pair(one.first->source, one.second->calls.size());
    });
  }
  job.captures[job.ranks.front().capture].clock.is_aligned = true;
  for (const bool takes_any : {false, true}) spread_clocks(job, memberships, takes_any);
}

}  // namespace wg::capture
