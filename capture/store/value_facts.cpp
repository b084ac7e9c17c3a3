#include "capture/store/value_facts.h"

namespace wg::capture {

bool SlotFacts::has_change_in(int64_t begin, int64_t end) const {
  const auto next =
      std::ranges::partition_point(changes, [&](const ByteRange& range) { return range.offset + range.size <= begin; });
  return next != changes.end() && next->offset < end;
}

void PassFacts::set_launch_size(const Extent& grid, const Extent& workgroup) {
  // The limit leaves room to multiply by an element's size. An unknown extent is 0.
  constexpr double kMost = 1e15;
  const auto volume = [](const Extent& extent) {
    return std::max(1.0, static_cast<double>(extent.x) * static_cast<double>(extent.y) * static_cast<double>(extent.z));
  };
  workgroups = static_cast<int64_t>(std::min(volume(grid), kMost));
  invocations = static_cast<int64_t>(std::min(volume(grid) * volume(workgroup), kMost));
}

}  // namespace wg::capture
