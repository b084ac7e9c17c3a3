#include "engine/emulator/launch.h"

#include <algorithm>

namespace wg::emulator {

void Memory::add(Region region) {
  const auto next = std::ranges::upper_bound(regions_, region.address, {}, &Region::address);
  regions_.insert(next, std::move(region));
}

Memory::Region* Memory::region_at(uint64_t address, uint64_t size) {
  const auto next = std::ranges::upper_bound(regions_, address, {}, &Region::address);
  if (next == regions_.begin()) return nullptr;
  Region& region = *std::prev(next);
  return region.holds(address, size) ? &region : nullptr;
}

std::span<std::byte> Memory::bytes_at(uint64_t address, uint64_t size) {
  Region* region = region_at(address, size);
  if (region == nullptr) return {};
  return std::span(region->bytes).subspan(address - region->address, size);
}

}  // namespace wg::emulator
