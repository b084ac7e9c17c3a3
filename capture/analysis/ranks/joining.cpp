#include "capture/analysis/ranks/joining.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "capture/analysis/ranks/functions.h"

namespace wg::capture {
namespace {

// Whether the ranks ran it at different times, so that it cannot be one call.
bool lies_apart(const Job& job, const Channel& channel, JoinedCall call) {
  constexpr double kSpreads = 5;
  const std::string& function = job.functions[call.front().call->function];
  if ((channel.source == SequenceSource::Stated && !is_point_to_point(function)) ||
      !must_overlap(function, channel.source))
    return false;
  double last_start_ns = -std::numeric_limits<double>::infinity();
  double first_end_ns = INFINITY;
  for (const Participant& one : call) {
    const Clock& clock = job.capture_of(one.rank).clock;
    if (!clock.is_aligned) continue;
    last_start_ns = std::max(last_start_ns, clock.job_time_ns(one.call->start_ns) - kSpreads * clock.spread_ns);
    first_end_ns = std::min(first_end_ns, clock.job_time_ns(one.call->end_ns()) + kSpreads * clock.spread_ns);
  }
  return last_start_ns > first_end_ns + kOverlapSlackNs;
}

}  // namespace

const RankCall* Channel::Member::find(int64_t sequence) const {
  const auto found = std::ranges::lower_bound(calls, sequence, {}, &RankCall::sequence);
  return sequence > 0 && found != calls.end() && found->sequence == sequence ? &*found : nullptr;
}

void for_each_call(const Channel& channel, const std::function<void(JoinedCall)>& visit) {
  struct Cursor {
    size_t rank = 0;
    std::span<const RankCall> rest;
  };
  std::vector<Cursor> cursors;
  cursors.reserve(channel.members.size());
  for (const Channel::Member& member : channel.members) cursors.push_back({member.rank, member.calls});
  std::vector<Participant> call;
  for (int64_t done = 0;;) {
    int64_t sequence = INT64_MAX;
    for (Cursor& cursor : cursors) {
      while (!cursor.rest.empty() && cursor.rest.front().sequence <= done) cursor.rest = cursor.rest.subspan(1);
      if (!cursor.rest.empty()) sequence = std::min(sequence, cursor.rest.front().sequence);
    }
    if (sequence == INT64_MAX) return;
    std::erase_if(cursors, [](const Cursor& cursor) { return cursor.rest.empty(); });
    call.clear();
    for (const Cursor& cursor : cursors) {
      if (cursor.rest.front().sequence == sequence) call.push_back({cursor.rank, &cursor.rest.front()});
    }
    visit(call);
    done = sequence;
  }
}

void for_each_timed_call(const Job& job, const Channel& channel,
                         const std::function<void(JoinedCall, const Participant& last)>& visit) {
  std::vector<Participant> timed;
  for_each_call(channel, [&](JoinedCall call) {
    timed.clear();
    std::ranges::copy_if(call, std::back_inserter(timed),
                         [](const Participant& one) { return one.call->state == RankCall::State::Timed; });
    if (timed.size() < 2 || lies_apart(job, channel, timed)) return;
    visit(timed, *std::ranges::min_element(timed, {}, [](const Participant& one) { return one.call->duration_ns; }));
  });
}

std::optional<size_t> column_holding(const Job& job, int64_t iteration) {
  const auto found = std::ranges::lower_bound(job.columns, iteration, {}, &IterationRange::last);
  if (found == job.columns.end() || !found->holds(iteration)) return std::nullopt;
  return found - job.columns.begin();
}

}  // namespace wg::capture
