#include "engine/plan/memory.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "engine/tensor/tensor.h"

namespace wg {
namespace {

// Best fit over the free ranges of all buffers.
class Arena {
 public:
  explicit Arena(int64_t buffer_bytes) : buffer_bytes_(buffer_bytes) {}

  void take(Block& block) {
    const int64_t size = round_up(block.size, kBlockAlignment);
    auto fit = by_size_.lower_bound({size, {}});
    if (fit == by_size_.end()) {
      grow(size);
      fit = by_size_.lower_bound({size, {}});
    }
    const auto [free_size, place] = *fit;
    remove(place);
    if (free_size > size) insert({place.first, place.second + size}, free_size - size);
    std::tie(block.buffer, block.offset) = place;
  }

  void release(const Block& block) { release({block.buffer, block.offset}, round_up(block.size, kBlockAlignment)); }
  const std::vector<int64_t>& sizes() const { return sizes_; }

 private:
  using Place = std::pair<int, int64_t>;  // buffer and offset

  void insert(Place place, int64_t size) {
    by_place_[place] = size;
    by_size_.insert({size, place});
  }

  int64_t remove(Place place) {
    const int64_t size = by_place_.extract(place).mapped();
    by_size_.erase({size, place});
    return size;
  }

  int64_t free_bytes_before(Place place) const {
    auto before = by_place_.lower_bound(place);
    if (before == by_place_.begin()) return 0;
    --before;
    return Place{before->first.first, before->first.second + before->second} == place ? before->second : 0;
  }

  void release(Place place, int64_t size) {
    if (const Place after{place.first, place.second + size}; by_place_.contains(after)) size += remove(after);
    if (const int64_t before = free_bytes_before(place); before > 0) {
      place.second -= before;
      size += remove(place);
    }
    insert(place, size);
  }

  // Makes a free range of the size at the end of the last buffer, or in a new one.
  void grow(int64_t size) {
    const auto end = [&] { return Place{static_cast<int>(sizes_.size()) - 1, sizes_.back()}; };
    if (sizes_.empty() || sizes_.back() - free_bytes_before(end()) + size > buffer_bytes_) sizes_.push_back(0);
    const int64_t missing = size - free_bytes_before(end());
    release(end(), missing);
    sizes_.back() += missing;
  }

  int64_t buffer_bytes_;
  std::vector<int64_t> sizes_;
  std::map<Place, int64_t> by_place_;
  std::set<std::pair<int64_t, Place>> by_size_;
};

}  // namespace

std::vector<int64_t> place_blocks(std::vector<Block>& blocks, int64_t buffer_bytes) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return blocks[index].first_step; });
  Arena arena(buffer_bytes);
  std::multimap<int, const Block*> held;  // by last step
  for (const size_t index : order) {
    Block& block = blocks[index];
    for (; !held.empty() && held.begin()->first < block.first_step; held.erase(held.begin()))
      arena.release(*held.begin()->second);
    arena.take(block);
    held.emplace(block.last_step, &block);
  }
  return arena.sizes();
}

}  // namespace wg
