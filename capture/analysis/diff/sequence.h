// Pairs the equal elements of two sequences, in order: passes for an alignment, and lines for a diff of code.
#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "engine/base/progress.h"

namespace wg::capture {

// One for each capture: A, the baseline, and B, which is judged against it.
template <typename T>
using Both = std::array<T, 2>;
inline constexpr size_t kA = 0;
inline constexpr size_t kB = 1;

// Numbers keys from 0 as they are first seen.
template <typename Key>
class Symbols {
 public:
  size_t operator()(const Key& key) { return numbers_.try_emplace(key, numbers_.size()).first->second; }
  size_t size() const { return numbers_.size(); }

 private:
  std::map<Key, size_t> numbers_;
};

// Positions in A and B, rising on both sides. It is a longest common subsequence, unless over a thousand edits are
// spread over more than 100,000 elements of each. Then it is found a stretch at a time, in linear time, and `is_rough`
// says whether there may be a longer one.
std::vector<Both<size_t>> common_subsequence(std::span<const size_t> a, std::span<const size_t> b,
                                             const Progress& progress = no_progress, bool* is_rough = nullptr);

// What lies between one pair and the next: the positions from `start` up to `end`.
struct Gap {
  Both<size_t> start{};
  Both<size_t> end{};

  size_t length(size_t side) const { return end[side] - start[side]; }
};

// Those that hold something on either side.
std::vector<Gap> gaps_between(const std::vector<Both<size_t>>& pairs, const Both<size_t>& lengths);

}  // namespace wg::capture
