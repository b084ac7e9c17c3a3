#include "capture/analysis/ranks/sequences.h"

#include <algorithm>
#include <cmath>

#include "capture/analysis/ranks/clocks.h"
#include "capture/analysis/ranks/functions.h"

namespace wg::capture {
namespace {

constexpr int64_t kMostShift = 16;
// Only this many of the first calls are searched for the right start.
constexpr size_t kMostSearchedCalls = 128;

// Numbers one member's calls as another has them.
class CallMatcher {
 public:
  CallMatcher(const Job& job, const Channel::Member& known, Channel::Member& own)
      : job_(job),
        known_(known),
        own_(own),
        first_calls_(std::span(own.calls).first(std::min(own.calls.size(), kMostSearchedCalls))) {}

  // Returns what to add to its numbers, which is 0 where it has changed them itself.
  int64_t match() {
    const int64_t shift = find_shift();
    if (can_overlap(shift)) return shift;
    const std::optional<int64_t> offset_ns = find_offset_ns();
    if (!offset_ns) return shift;
    match_by_ends(*offset_ns);
    return 0;
  }

 private:
  const RankCall* partner_of(const RankCall& call, int64_t shift) const {
    const RankCall* same = call.sequence > 0 && call.has_ended() ? known_.find(call.sequence + shift) : nullptr;
    return same != nullptr && same->has_ended() ? same : nullptr;
  }

  bool are_alike(const RankCall& one, const RankCall& other) const {
    return is_point_to_point(job_.functions[one.function]) ||
           (one.function == other.function && one.bytes == other.bytes);
  }

  // How unevenly the ends lie apart. Infinite where the calls cannot be the same ones.
  double misfit_ns(int64_t shift) const {
    constexpr size_t kLeastCalls = 4;
    std::vector<CallEnds> ends;
    for (const RankCall& call : first_calls_) {
      const RankCall* same = partner_of(call, shift);
      if (same != nullptr && !are_alike(call, *same)) return INFINITY;
      if (same != nullptr) ends.push_back({same->end_ns(), call.end_ns()});
    }
    const bool are_few =
        ends.size() < kLeastCalls || 2 * ends.size() <= std::min(first_calls_.size(), known_.calls.size());
    return are_few ? INFINITY : fit_clock(ends, {}).spread_ns;
  }

  int64_t find_shift() const {
    constexpr double kClearlyBetter = 8;
    constexpr double kGoodFitNs = 2000;
    int64_t best = 0;
    double to_beat_ns = misfit_ns(0);
    for (int64_t distance = 1; distance <= kMostShift && to_beat_ns > kGoodFitNs; ++distance) {
      for (const int64_t shift : {distance, -distance}) {
        const double shifted_ns = misfit_ns(shift);
        if (shifted_ns * kClearlyBetter >= to_beat_ns) continue;
        best = shift;
        to_beat_ns = shifted_ns;
      }
    }
    return best;
  }

  // Whether some difference of the clocks, which may drift, lets each call overlap its partner.
  bool can_overlap(int64_t shift) const {
    constexpr int64_t kNsToOneOfDrift = 5000;
    int64_t least_ns = INT64_MIN / 2;
    int64_t most_ns = INT64_MAX / 2;
    std::optional<int64_t> last_ns;
    for (const RankCall& call : own_.calls) {
      const RankCall* same = partner_of(call, shift);
      if (same != nullptr && !are_alike(call, *same)) return false;
      if (same == nullptr || !must_overlap(job_.functions[call.function], own_.communicator.source)) continue;
      const int64_t drift_ns = std::abs(call.end_ns() - last_ns.value_or(call.end_ns())) / kNsToOneOfDrift;
      least_ns = std::max(least_ns - drift_ns, same->start_ns - call.end_ns() - kOverlapSlackNs);
      most_ns = std::min(most_ns + drift_ns, same->end_ns() - call.start_ns + kOverlapSlackNs);
      if (least_ns > most_ns) return false;
      last_ns = call.end_ns();
    }
    return true;
  }

  static int64_t tolerance_ns(const RankCall& one, const RankCall& other) {
    constexpr int64_t kLeastNs = 10'000;
    return std::max(kLeastNs, std::min(one.duration_ns, other.duration_ns) / 20);
  }

  // The difference of the clocks on which most pairs of nearby calls agree.
  std::optional<int64_t> find_offset_ns() const {
    constexpr int64_t kLeastVotes = 3;
    std::vector<std::pair<int64_t, int>> edges;  // Where the offsets that suit a pair begin, with -1, and end.
    for (const RankCall& call : first_calls_) {
      for (int64_t shift = -kMostShift; shift <= kMostShift; ++shift) {
        const RankCall* same = partner_of(call, shift);
        if (same == nullptr || !are_alike(call, *same)) continue;
        for (const int side : {-1, 1})
          edges.emplace_back(same->end_ns() - call.end_ns() + side * tolerance_ns(call, *same), side);
      }
    }
    std::ranges::sort(edges);
    std::optional<int64_t> best_ns;
    for (int64_t index = 0, votes = 0, most = kLeastVotes - 1; index + 1 < std::ssize(edges); ++index) {
      votes -= edges[index].second;
      if (votes <= most) continue;
      most = votes;
      best_ns = edges[index].first + (edges[index + 1].first - edges[index].first) / 2;
    }
    return best_ns;
  }

  // The offset follows the matches, and so the drift.
  void match_by_ends(int64_t offset_ns) {
    auto next = known_.calls.begin();
    for (RankCall& call : own_.calls) {
      const auto miss_ns = [&](const RankCall& other) { return other.end_ns() - call.end_ns() - offset_ns; };
      while (next != known_.calls.end() && (next->sequence == 0 || miss_ns(*next) < -tolerance_ns(call, *next))) ++next;
      const bool is_same = call.sequence > 0 && next != known_.calls.end() &&
                           miss_ns(*next) <= tolerance_ns(call, *next) && are_alike(call, *next);
      call.sequence = is_same ? next->sequence : 0;
      if (is_same) offset_ns += miss_ns(*next++) / 8;
    }
    std::ranges::stable_sort(own_.calls, {}, &RankCall::sequence);
    own_.is_renumbered = true;
  }

  const Job& job_;
  const Channel::Member& known_;
  Channel::Member& own_;
  std::span<const RankCall> first_calls_;
};

}  // namespace

void align_sequences(Job& job) {
  for (Channel& channel : job.channels) {
    if (channel.source == SequenceSource::Stated) continue;
    const Channel::Member& fullest = *std::ranges::max_element(
        channel.members, {}, [](const Channel::Member& member) { return member.calls.size(); });
    std::vector<int64_t> shifts;
    shifts.reserve(channel.members.size());
    for (Channel::Member& member : channel.members)
      shifts.push_back(&member == &fullest ? 0 : CallMatcher(job, fullest, member).match());
    const int64_t least = std::ranges::min(shifts);
    for (size_t index = 0; index < shifts.size(); ++index) {
      Channel::Member& member = channel.members[index];
      member.is_renumbered |= shifts[index] != least;
      for (RankCall& call : member.calls) call.sequence += call.sequence > 0 ? shifts[index] - least : 0;
    }
  }
}

}  // namespace wg::capture
