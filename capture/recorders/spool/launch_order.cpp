#include "capture/recorders/spool/launch_order.h"

#include <algorithm>
#include <span>

#include "capture/analysis/time/period.h"

namespace wg::spool {
namespace {

constexpr size_t kMostLaunches = size_t{1} << 18;
constexpr int64_t kShortPatienceNs = 1'000'000'000;
constexpr int64_t kLongPatienceNs = 20'000'000'000;

}  // namespace

Loop::Loop(int64_t period, std::optional<Symbol> anchor, int64_t lead)
    : period_(period), anchor_(std::move(anchor)), lead_(lead), since_anchor_(period - lead - 1) {}

bool Loop::is_anchor(const LaunchKey& launch) const {
  return anchor_ && launch.kernel == anchor_->first && launch.caller().module == anchor_->second;
}

bool Loop::begins_iteration(bool is_anchor) {
  if (!anchor_) return ++since_anchor_ % period_ == 0;
  if (!is_anchor) return ++since_anchor_ == period_ - lead_ && lead_ > 0;
  // An iteration may be shorter than usual.
  const bool has_begun = lead_ > 0 && since_anchor_ >= period_ - lead_;
  since_anchor_ = 0;
  return !has_begun;
}

bool Loop::is_over() const {
  constexpr int64_t kMostPeriods = 8;
  constexpr int64_t kLeastLaunches = 256;
  return anchor_ && since_anchor_ > kMostPeriods * period_ + kLeastLaunches;
}

void LaunchHistory::add(uint64_t kernel, const Caller& caller, const Mark& mark) {
  constexpr uint64_t kOddNumber = 0x9e3779b97f4a7c15;
  const auto [entry, is_new] = numbers_.try_emplace(kernel * kOddNumber + caller.module, seen_.size());
  if (is_new) seen_.push_back({{kernel, caller.module}, caller.kind, order_.size()});
  Seen& seen = seen_[entry->second];
  most_repeats_ = std::max(most_repeats_, ++seen.count);
  if (seen.kind == Caller::Kind::Model) most_model_repeats_ = std::max(most_model_repeats_, seen.count);
  order_.push_back(entry->second);
  marks_.push_back(mark);
}

bool LaunchHistory::is_full() const { return order_.size() >= kMostLaunches; }

size_t LaunchHistory::find_period() const {
  const std::vector<size_t> ends = capture::find_repetition_ends(order_);
  return ends.size() < 2 ? 0 : ends.back() - ends[ends.size() - 2];
}

// Where a better sign of the iterations is likely to come, or the repetition is not exact, the wait is longer.
int64_t LaunchHistory::patience_ns(size_t period) const {
  const auto later_half = std::span(order_).subspan(std::max(order_.size() / 2, period));
  const auto has = [&](Caller::Kind kind) {
    return std::ranges::any_of(later_half, [&](uint32_t number) { return seen_[number].kind == kind; });
  };
  const bool is_exact = std::equal(later_half.begin(), later_half.end(), later_half.data() - period);
  return is_exact && has(Caller::Kind::Model) && !has(Caller::Kind::Backward) ? kShortPatienceNs : kLongPatienceNs;
}

std::optional<LaunchHistory::Found> LaunchHistory::find_lasting_loop() {
  const size_t size = order_.size();
  if (size < next_search_size_) return std::nullopt;
  // Both of the last quarters count, so that one pause does not pass for a long loop.
  const int64_t middle_ns = marks_[size * 3 / 4].time_ns;
  const int64_t lasted_ns = 4 * std::min(middle_ns - marks_[size / 2].time_ns, marks_.back().time_ns - middle_ns);
  if (lasted_ns < kShortPatienceNs) return std::nullopt;
  next_search_size_ = size + size / 8;
  const size_t period = find_period();
  if (period == 0 || 3 * period > size || lasted_ns < patience_ns(period)) return std::nullopt;
  return follow(period);
}

std::optional<LaunchHistory::Found> LaunchHistory::find_any_loop() const {
  const size_t period = find_period();
  return period == 0 ? std::nullopt : std::optional(follow(period));
}

// The loop's end is not known yet, so its iterations are taken to begin as the first one did.
LaunchHistory::Found LaunchHistory::follow(size_t period) const {
  const size_t last = capture::find_repetition_ends(order_).back();
  const auto turn = std::span(order_).subspan(last + 1 - period, period);
  std::unordered_map<uint32_t, int> counts;
  for (const uint32_t number : turn) ++counts[number];
  const auto anchor = std::ranges::min_element(
      turn, {}, [&](uint32_t number) { return std::pair(counts[number] > 1, seen_[number].first_place); });
  const bool has_anchor = counts[*anchor] == 1;

  size_t first = has_anchor ? seen_[*anchor].first_place : last + 1 - period;
  size_t lead = 0;
  if (has_anchor) {
    const auto place = static_cast<size_t>(anchor - turn.begin());
    while (lead + 1 < period && lead < first && order_[first - lead - 1] == turn[(place + period - lead - 1) % period])
      ++lead;
    first -= lead;
  } else {
    while (first > 0 && order_[first - 1] == order_[first - 1 + period]) --first;
  }

  Found found{Loop(static_cast<int64_t>(period), has_anchor ? std::optional(seen_[*anchor].symbol) : std::nullopt,
                   static_cast<int64_t>(lead))};
  found.has_modules = std::ranges::any_of(turn, [&](uint32_t number) { return seen_[number].symbol.second != 0; });
  for (size_t place = first; place < order_.size(); ++place) {
    if (found.loop.begins_iteration(order_[place] == *anchor)) found.starts.push_back(marks_[place]);
  }
  return found;
}

}  // namespace wg::spool
