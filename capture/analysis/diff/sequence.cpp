#include "capture/analysis/diff/sequence.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "capture/analysis/diff/longest_subsequence.h"

namespace wg::capture {
namespace {

constexpr int64_t kMostEdits = 1024;

// A symbol that the other side lacks can pair with nothing, so it need not cost an edit.
struct Shared {
  Shared(std::span<const size_t> own, std::span<const size_t> other) {
    const std::unordered_set<size_t> known(other.begin(), other.end());
    for (size_t i = 0; i < own.size(); ++i) {
      if (!known.contains(own[i])) continue;
      symbols.push_back(own[i]);
      positions.push_back(i);
    }
  }

  std::vector<size_t> symbols;
  std::vector<size_t> positions;
};

// Myers's search. A path of `edits` edits, `removals` of which skip an element of A, lies on the diagonal
// x - y = 2 removals - edits.
class Search {
 public:
  Search(std::span<const size_t> a, std::span<const size_t> b) : a_(a), b_(b) {}

  // Follows the path that gets furthest within kMostEdits. Gives its pairs, last first, and returns where it ends.
  Both<size_t> run(std::vector<Both<size_t>>& pairs) {
    int64_t best = 0;
    int64_t edits = 0;
    for (;; ++edits) {
      const int64_t covered = extend(edits, best);
      if (covered == std::ssize(a_) + std::ssize(b_) || edits == kMostEdits) break;
    }
    const auto point = [&](int64_t x) {
      return Both<size_t>{static_cast<size_t>(x), static_cast<size_t>(x - (2 * best - edits))};
    };
    const Both<size_t> end = point(reach_[edits][best]);
    for (; edits >= 0; --edits) {
      const Entry from = entry(edits, best);
      for (int64_t x = reach_[edits][best]; x-- > from.x;) pairs.push_back(point(x));
      best -= from.by_removal ? 1 : 0;
    }
    return end;
  }

 private:
  struct Entry {
    int64_t x = -1;  // Where no path leads.
    bool by_removal = false;
  };

  // Where the path stands just after its last edit.
  Entry entry(int64_t edits, int64_t removals) const {
    if (edits == 0) return {0};
    const std::vector<int64_t>& before = reach_[edits - 1];
    Entry found;
    if (removals < edits && before[removals] >= 0 && before[removals] - (2 * removals - edits) <= std::ssize(b_))
      found.x = before[removals];
    if (removals > 0 && before[removals - 1] >= std::max<int64_t>(found.x, 0) && before[removals - 1] < std::ssize(a_))
      found = {before[removals - 1] + 1, true};
    return found;
  }

  // Returns the most elements that a path of so many edits covers, and sets `best` to that path.
  int64_t extend(int64_t edits, int64_t& best) {
    reach_.emplace_back(edits + 1, -1);
    int64_t most = -1;
    for (int64_t removals = 0; removals <= edits; ++removals) {
      int64_t x = entry(edits, removals).x;
      if (x < 0) continue;
      int64_t y = x - (2 * removals - edits);
      for (; x < std::ssize(a_) && y < std::ssize(b_) && a_[x] == b_[y]; ++x) ++y;
      reach_[edits][removals] = x;
      if (x + y <= most) continue;
      most = x + y;
      best = removals;
    }
    return most;
  }

  std::span<const size_t> a_;
  std::span<const size_t> b_;
  std::vector<std::vector<int64_t>> reach_;  // The furthest x, by edits and removals.
};

using Pairs = std::vector<Both<size_t>>;

// Each stretch is the best within its own edits, but the whole may not be. Gives up after so many of them.
std::optional<Pairs> pair_in_stretches(std::span<const size_t> a, std::span<const size_t> b, int64_t most_stretches,
                                       const Progress& progress) {
  Pairs pairs;
  for (Both<size_t> at{}; at[kA] < a.size() && at[kB] < b.size();) {
    progress("Aligning", static_cast<int64_t>(at[kA]), std::ssize(a));
    Pairs found;
    const Both<size_t> end = Search(a.subspan(at[kA]), b.subspan(at[kB])).run(found);
    for (auto pair = found.rbegin(); pair != found.rend(); ++pair)
      pairs.push_back({at[kA] + (*pair)[kA], at[kB] + (*pair)[kB]});
    at = {at[kA] + end[kA], at[kB] + end[kB]};
    if (--most_stretches == 0 && at != Both<size_t>{a.size(), b.size()}) return std::nullopt;
  }
  return pairs;
}

// No subsequence has more of a symbol than either side.
size_t most_pairs(std::span<const size_t> a, std::span<const size_t> b) {
  std::unordered_map<size_t, int64_t> left;
  for (const size_t symbol : a) ++left[symbol];
  return static_cast<size_t>(std::ranges::count_if(b, [&](size_t symbol) { return left[symbol]-- > 0; }));
}

Pairs pair_after_many_edits(std::span<const size_t> a, std::span<const size_t> b, const Progress& progress,
                            bool& is_rough) {
  // About half a second's worth.
  constexpr double kMostCells = 1e10;
  const auto head = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  const Both<std::span<const size_t>> rest{a.subspan(head), b.subspan(head)};
  const auto tail = static_cast<size_t>(
      std::mismatch(rest[kA].rbegin(), rest[kA].rend(), rest[kB].rbegin(), rest[kB].rend()).first - rest[kA].rbegin());
  const auto x = rest[kA].first(rest[kA].size() - tail);
  const auto y = rest[kB].first(rest[kB].size() - tail);
  const bool is_affordable = static_cast<double>(x.size()) * static_cast<double>(y.size()) <= kMostCells;
  const Pairs middle = is_affordable ? longest_subsequence(x, y, progress) : *pair_in_stretches(x, y, -1, progress);
  is_rough = !is_affordable && middle.size() < most_pairs(x, y);

  Pairs pairs;
  for (size_t i = 0; i < head; ++i) pairs.push_back({i, i});
  for (const Both<size_t>& pair : middle) pairs.push_back({head + pair[kA], head + pair[kB]});
  for (size_t back = tail; back > 0; --back) pairs.push_back({a.size() - back, b.size() - back});
  return pairs;
}

}  // namespace

std::vector<Both<size_t>> common_subsequence(std::span<const size_t> a, std::span<const size_t> b,
                                             const Progress& progress, bool* is_rough) {
  const Shared left(a, b);
  const Shared right(b, a);
  bool has_guessed = false;
  std::optional<Pairs> pairs = pair_in_stretches(left.symbols, right.symbols, 1, progress);
  if (!pairs) pairs = pair_after_many_edits(left.symbols, right.symbols, progress, has_guessed);
  for (Both<size_t>& pair : *pairs) pair = {left.positions[pair[kA]], right.positions[pair[kB]]};
  if (is_rough != nullptr) *is_rough = has_guessed;
  return std::move(*pairs);
}

std::vector<Gap> gaps_between(const std::vector<Both<size_t>>& pairs, const Both<size_t>& lengths) {
  std::vector<Gap> gaps;
  Both<size_t> start{};
  for (size_t i = 0; i <= pairs.size(); ++i) {
    const Both<size_t>& end = i < pairs.size() ? pairs[i] : lengths;
    if (end != start) gaps.push_back({start, end});
    start = {end[kA] + 1, end[kB] + 1};
  }
  return gaps;
}

}  // namespace wg::capture
