#include "capture/analysis/time/period.h"

#include <algorithm>
#include <map>

namespace wg::capture {
namespace {

using Symbols = std::vector<uint32_t>;

// A launch that comes once in each repetition has the period as the distance between its last two places.
std::vector<size_t> candidate_periods(const Symbols& symbols) {
  constexpr size_t kMostCandidates = 32;
  const size_t symbol_count = std::ranges::max(symbols) + size_t{1};
  std::vector<size_t> last_places(symbol_count, SIZE_MAX);
  std::vector<size_t> distances(symbol_count);
  for (size_t place = 0; place < symbols.size(); ++place) {
    size_t& last = last_places[symbols[place]];
    if (last != SIZE_MAX) distances[symbols[place]] = place - last;
    last = place;
  }
  std::map<size_t, size_t> votes;
  for (const size_t distance : distances) {
    if (distance > 0 && 2 * distance <= symbols.size()) ++votes[distance];
  }
  std::vector<size_t> periods;
  for (const auto& vote : votes) periods.push_back(vote.first);
  std::ranges::stable_sort(periods, std::greater{}, [&](size_t period) { return votes[period] * period; });
  periods.resize(std::min(periods.size(), kMostCandidates));
  // Where every launch comes several times, the period is among one launch's distances to its earlier places.
  const size_t probe = symbols.size() * 3 / 4;
  for (size_t distance = 1; 2 * distance <= symbols.size() && periods.size() < 2 * kMostCandidates; ++distance) {
    if (symbols[probe - distance] == symbols[probe]) periods.push_back(distance);
  }
  std::ranges::sort(periods);
  return periods;
}

// The share of the later half that equals what came one period earlier.
double repeating_share(const Symbols& symbols, size_t period) {
  const size_t first = symbols.size() / 2;
  size_t equal = 0;
  for (size_t place = first; place < symbols.size(); ++place)
    equal += symbols[place] == symbols[place - period] ? 1 : 0;
  return static_cast<double>(equal) / static_cast<double>(symbols.size() - first);
}

// A network's layers repeat too, but less exactly than its iterations. 0 where nothing does.
size_t best_period(const Symbols& symbols) {
  constexpr double kLeastShare = 0.8;
  constexpr double kClearGain = 0.002;
  size_t best = 0;
  double best_share = kLeastShare - kClearGain;
  for (const size_t period : candidate_periods(symbols)) {
    const double share = repeating_share(symbols, period);
    if (share < best_share + kClearGain) continue;
    best = period;
    best_share = share;
  }
  return best;
}

}  // namespace

std::vector<size_t> find_repetition_ends(const Symbols& symbols) {
  const size_t period = symbols.empty() ? 0 : best_period(symbols);
  if (period == 0) return {};
  // Warm-up blurs where a loop starts, while its end is sharp.
  size_t end = symbols.size() - 1;
  while (symbols[end] != symbols[end - period]) --end;

  // A launch that comes once in a repetition keeps the count right where some are longer than others.
  std::map<uint32_t, size_t> counts;
  for (size_t back = 0; back < period; ++back) ++counts[symbols[end - back]];
  size_t lead = 0;
  while (lead < period && counts[symbols[end - lead]] > 1) ++lead;

  std::vector<size_t> ends;
  for (size_t place = lead < period ? lead : 0; place <= end; ++place) {
    const bool is_end = lead < period ? symbols[place - lead] == symbols[end - lead] : (end - place) % period == 0;
    if (is_end) ends.push_back(place);
  }
  return ends;
}

}  // namespace wg::capture
