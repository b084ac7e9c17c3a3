#include "engine/gpu/hazards.h"

#include <algorithm>

namespace wg {
namespace {

bool overlap(const BufferRange& a, const BufferRange& b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

bool has_hazard(const Dispatch& a, const Dispatch& b) {
  if (a.writes.empty() || b.writes.empty()) return true;
  for (size_t i = 0; i < a.bindings.size(); ++i) {
    for (size_t j = 0; j < b.bindings.size(); ++j) {
      if ((a.writes[i] || b.writes[j]) && overlap(a.bindings[i], b.bindings[j])) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<std::span<const Dispatch>> waves_of(std::span<const Dispatch> dispatches, bool may_overlap) {
  // The tests here, and a CUDA graph's edges, grow with the square of it.
  const size_t widest = may_overlap ? 8 : 1;
  std::vector<std::span<const Dispatch>> waves;
  for (const Dispatch& next : dispatches) {
    const bool joins = !waves.empty() && waves.back().size() < widest &&
                       std::ranges::none_of(waves.back(), [&](const Dispatch& one) { return has_hazard(one, next); });
    if (!joins) waves.emplace_back(&next, 0);
    waves.back() = {waves.back().data(), waves.back().size() + 1};
  }
  return waves;
}

}  // namespace wg
