#include "capture/analysis/diff/longest_subsequence.h"

#include <algorithm>

namespace wg::capture {
namespace {

// Hirschberg's halving, with each row of the table held as bits.
class Halving {
 public:
  Halving(std::span<const size_t> a, std::span<const size_t> b, const Progress& progress) : progress_(progress) {
    Symbols<size_t> numbers;
    for (const size_t symbol : a) a_.push_back(numbers(symbol));
    for (const size_t symbol : b) b_.push_back(numbers(symbol));
    places_.resize(numbers.size());
  }

  void pair(Gap part, std::vector<Both<size_t>>& pairs) {
    auto& [start, end] = part;
    for (; part.length(kA) > 0 && part.length(kB) > 0 && a_[start[kA]] == b_[start[kB]]; ++start[kA], ++start[kB])
      pairs.push_back(start);
    if (part.length(kA) == 0 || part.length(kB) == 0) return;
    const auto a = std::span(a_).subspan(start[kA], part.length(kA));
    const auto b = std::span(b_).subspan(start[kB], part.length(kB));
    if (a.size() == 1) {
      const auto place = static_cast<size_t>(std::ranges::find(b, a[0]) - b.begin());
      if (place < b.size()) pairs.push_back({start[kA], start[kB] + place});
      return;
    }
    progress_("Aligning", static_cast<int64_t>(start[kA]), std::ssize(a_));
    const size_t half = a.size() / 2;
    const Both<size_t> middle{start[kA] + half, start[kB] + best_cut(a.first(half), a.subspan(half), b)};
    pair({start, middle}, pairs);
    pair({middle, end}, pairs);
  }

 private:
  using Sequence = std::span<const size_t>;

  // How much of `b` goes with the first half.
  size_t best_cut(Sequence first, Sequence second, Sequence b) {
    const auto reversed = [](Sequence symbols) { return std::vector<size_t>(symbols.rbegin(), symbols.rend()); };
    const std::vector<size_t> before = lengths(first, b);
    const std::vector<size_t> after = lengths(reversed(second), reversed(b));
    size_t best = 0;
    for (size_t cut = 1; cut <= b.size(); ++cut) {
      if (before[cut] + after[b.size() - cut] > before[best] + after[b.size() - best]) best = cut;
    }
    return best;
  }

  // Of the longest subsequence that `a` has in common with each prefix of `b`. A cleared bit is a step up.
  std::vector<size_t> lengths(Sequence a, Sequence b) {
    constexpr size_t kBits = 64;
    std::vector<size_t> found{0};
    std::vector<uint8_t> carries(a.size());
    for (size_t first = 0; first < b.size(); first += kBits) {
      const Sequence block = b.subspan(first, std::min(kBits, b.size() - first));
      for (size_t bit = 0; bit < block.size(); ++bit) places_[block[bit]] |= uint64_t{1} << bit;
      uint64_t row = ~uint64_t{0};
      for (size_t i = 0; i < a.size(); ++i) {
        const uint64_t matches = places_[a[i]];
        const uint64_t sum = row + (row & matches);
        const uint64_t carried = sum + carries[i];
        carries[i] = sum < row || carried < sum ? 1 : 0;
        row = carried | (row & ~matches);
      }
      for (size_t bit = 0; bit < block.size(); ++bit) {
        places_[block[bit]] = 0;
        found.push_back(found.back() + (~row >> bit & 1));
      }
    }
    return found;
  }

  const Progress& progress_;
  std::vector<size_t> a_;
  std::vector<size_t> b_;
  std::vector<uint64_t> places_;  // By symbol, in the block at hand.
};

}  // namespace

std::vector<Both<size_t>> longest_subsequence(std::span<const size_t> a, std::span<const size_t> b,
                                              const Progress& progress) {
  std::vector<Both<size_t>> pairs;
  Halving(a, b, progress).pair({{0, 0}, {a.size(), b.size()}}, pairs);
  return pairs;
}

}  // namespace wg::capture
