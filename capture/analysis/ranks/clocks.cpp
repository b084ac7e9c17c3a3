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

// A sample of them. Those that need not end together serve only where there are no others.
std::vector<CallEnds> common_ends(const Job& job, const Channel::Member& known, const Channel::Member& own) {
  constexpr size_t kMostSamples = 768;
  std::vector<CallEnds> together;
  std::vector<CallEnds> others;
  for (size_t index = 0; index < own.calls.size(); index += own.calls.size() / kMostSamples + 1) {
    const RankCall& call = own.calls[index];
    const RankCall* same = known.find(call.sequence);
    if (same != nullptr && call.has_ended() && same->has_ended())
      (ends_together(job.functions[call.function]) ? together : others).push_back({same->end_ns(), call.end_ns()});
  }
  return together.empty() ? others : together;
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
  using Membership = std::pair<const Channel*, const Channel::Member*>;
  std::vector<std::vector<Membership>> memberships(job.captures.size());
  for (const Channel& channel : job.channels) {
    for (const Channel::Member& member : channel.members)
      memberships[job.ranks[member.rank].capture].emplace_back(&channel, &member);
  }
  const size_t first = job.ranks.front().capture;
  job.captures[first].clock.is_aligned = true;
  for (std::deque<size_t> aligned{first}; !aligned.empty(); aligned.pop_front()) {
    std::vector<Membership>& own = memberships[aligned.front()];
    // The most certain links come first.
    std::ranges::stable_sort(own, std::greater{}, [](const Membership& one) {
      return std::pair(one.first->source, one.second->calls.size());
    });
    for (const auto& [channel, known] : own) {
      for (const Channel::Member& member : channel->members) {
        const size_t capture = job.ranks[member.rank].capture;
        if (job.captures[capture].clock.is_aligned) continue;
        const std::vector<CallEnds> ends = common_ends(job, *known, member);
        if (ends.empty()) continue;
        job.captures[capture].clock = fit_clock(ends, job.captures[aligned.front()].clock);
        aligned.push_back(capture);
      }
    }
  }
}

}  // namespace wg::capture
