#include "capture/recorders/vulkan/statistics/footprint.h"

namespace wg::layer {

void Footprint::add_write(const Memory* memory, int64_t begin, int64_t end) {
  auto next = written_.upper_bound({memory, begin});
  if (next != written_.begin()) {
    const auto& [start, last_end] = *std::prev(next);
    if (start.first == memory && last_end >= end) return;
    if (start.first == memory && last_end >= begin) begin = (--next)->first.second;
  }
  for (; next != written_.end() && next->first.first == memory && next->first.second <= end;
       next = written_.erase(next))
    end = std::max(end, next->second);
  written_[{memory, begin}] = end;
}

bool Footprint::may_write(const Memory* memory, int64_t begin, int64_t end) const {
  if (may_write_anywhere_) return true;
  const auto next = written_.lower_bound({memory, end});
  return next != written_.begin() && std::prev(next)->first.first == memory && std::prev(next)->second > begin;
}

bool Footprint::may_carry(const Memory* memory, int64_t size) const {
  // Reading less takes no longer than fetching a grid from the host's memory.
  constexpr int64_t kLeastBytes = int64_t{1} << 20;
  return may_carry_ && memory != nullptr && !memory->is_volatile && size >= kLeastBytes;
}

}  // namespace wg::layer
