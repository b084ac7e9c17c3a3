// Something known of stretches of device memory, which later stretches overwrite.
#pragma once

#include <algorithm>
#include <map>

#include "capture/store/records.h"

namespace wg::capture {

struct MemoryRange {
  Id buffer = 0;  // Or a planned tensor's id, negated. 0 where it is unknown, which overlaps nothing.
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool overlaps(const MemoryRange& other) const {
    return buffer != 0 && buffer == other.buffer && begin < other.end && other.begin < end;
  }
  bool holds(const MemoryRange& other) const { return overlaps(other) && begin <= other.begin && other.end <= end; }
  bool operator==(const MemoryRange&) const = default;
};

// A planned tensor counts as memory of its own, since the plan hands no bytes from one tensor to another.
inline MemoryRange range_of(const Binding& binding) {
  if (binding.tensor != 0) return {-binding.tensor, 0, std::max<int64_t>(binding.size, 1)};
  return {binding.buffer, binding.offset, binding.offset + binding.size};
}

// Whether a word of a launch's arguments lies where device addresses do.
inline bool looks_like_address(uint64_t word) { return word >> 40 != 0 && word >> 47 == 0; }

template <typename Known>
class RangeMap {
 public:
  bool empty() const { return stretches_.empty(); }
  size_t size() const { return stretches_.size(); }

  void set(const MemoryRange& range, Known known) {
    if (range.buffer == 0 || range.size() <= 0) return;
    const auto same = stretches_.find({range.buffer, range.begin});
    if (same != stretches_.end() && same->second.end == range.end) {
      same->second.known = std::move(known);
      return;
    }
    erase(range);
    stretches_.emplace(Start{range.buffer, range.begin}, Stretch{range.end, std::move(known)});
  }

  void erase(const MemoryRange& range) {
    if (range.size() <= 0) return;
    split_at({range.buffer, range.begin});
    split_at({range.buffer, range.end});
    stretches_.erase(stretches_.lower_bound({range.buffer, range.begin}),
                     stretches_.lower_bound({range.buffer, range.end}));
  }

  // Calls visit(stretch, known) for each stretch that overlaps the range, in order.
  template <typename Visit>
  void for_each_over(const MemoryRange& range, const Visit& visit) const {
    for (auto at = first_over(range); is_over(at, range); ++at)
      visit(MemoryRange{range.buffer, at->first.second, at->second.end}, at->second.known);
  }

  bool any_over(const MemoryRange& range) const { return is_over(first_over(range), range); }

  // Gives the target what is known of the source, which is as long.
  void copy(const MemoryRange& source, const MemoryRange& target) {
    std::vector<std::pair<MemoryRange, Known>> moved;
    const int64_t shift = target.begin - source.begin;
    for_each_over(source, [&](const MemoryRange& stretch, const Known& known) {
      const int64_t begin = std::max(stretch.begin, source.begin);
      moved.push_back({{target.buffer, begin + shift, std::min(stretch.end, source.end) + shift}, known});
    });
    erase(target);
    for (auto& [range, known] : moved) set(range, std::move(known));
  }

 private:
  using Start = std::pair<Id, int64_t>;
  struct Stretch {
    int64_t end = 0;
    Known known;
  };
  using Stretches = std::map<Start, Stretch>;
  using Position = typename Stretches::const_iterator;

  Position first_over(const MemoryRange& range) const {
    const auto next = stretches_.upper_bound({range.buffer, range.begin});
    if (next == stretches_.begin()) return next;
    const auto previous = std::prev(next);
    return previous->first.first == range.buffer && previous->second.end > range.begin ? previous : next;
  }

  bool is_over(Position at, const MemoryRange& range) const {
    return range.size() > 0 && at != stretches_.end() && at->first < Start{range.buffer, range.end};
  }

  void split_at(const Start& place) {
    const auto next = stretches_.lower_bound(place);
    if (next == stretches_.begin()) return;
    auto& [start, previous] = *std::prev(next);
    if (start.first != place.first || previous.end <= place.second) return;
    stretches_.emplace_hint(next, place, previous);
    previous.end = place.second;
  }

  Stretches stretches_;  // They never overlap.
};

}  // namespace wg::capture
