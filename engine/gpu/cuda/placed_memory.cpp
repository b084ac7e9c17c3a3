#include "engine/gpu/cuda/placed_memory.h"

#include <algorithm>

#include "engine/gpu/cuda/library.h"

namespace wg::cuda {
namespace {

constexpr const char* kDoing = "allocating the pass's memory";

// The driver API's structs, with the values that ask for plain device memory that is read and written.
struct Location {
  int type = 1;
  int device = 0;
};
struct Properties {
  int type = 1;
  int handle_types = 0;
  Location location;
  void* metadata = nullptr;
  uint64_t flags = 0;
};
struct Access {
  Location location;
  int flags = 3;
};

struct VirtualMemory {
  Library library;
  int (*page_bytes)(size_t*, const Properties*, int) = library["cuMemGetAllocationGranularity"];
  int (*reserve)(Address*, size_t, size_t, Address, uint64_t) = library["cuMemAddressReserve"];
  int (*free)(Address, size_t) = library["cuMemAddressFree"];
  int (*create)(uint64_t*, size_t, const Properties*, uint64_t) = library["cuMemCreate"];
  int (*release)(uint64_t) = library["cuMemRelease"];
  int (*map)(Address, size_t, size_t, uint64_t, uint64_t) = library["cuMemMap"];
  int (*unmap)(Address, size_t) = library["cuMemUnmap"];
  int (*set_access)(Address, size_t, const Access*, size_t) = library["cuMemSetAccess"];
};

// Widened to multiples of `unit`, and joined where they then meet.
std::vector<AddressRange> whole_units(std::vector<AddressRange> ranges, uint64_t unit) {
  std::ranges::sort(ranges, {}, &AddressRange::address);
  std::vector<AddressRange> joined;
  for (const AddressRange& range : ranges) {
    const uint64_t first = range.address / unit * unit;
    const uint64_t end = (range.address + range.size + unit - 1) / unit * unit;
    if (joined.empty() || first > joined.back().address + joined.back().size) joined.push_back({first, 0});
    joined.back().size = std::max(joined.back().size, end - joined.back().address);
  }
  return joined;
}

}  // namespace

bool map_at(int device, std::vector<AddressRange> ranges, Cleanup& cleanup) {
  // The driver takes addresses from the system in blocks of this size, and ignores a wish for a part of a new one.
  constexpr uint64_t kBlockBytes = uint64_t{32} << 20;
  const Driver& cu = Driver::get();
  const VirtualMemory memory{cu.library};
  for (const AddressRange& range : whole_units(ranges, kBlockBytes)) {
    Address given = 0;
    if (memory.reserve(&given, range.size, 0, range.address, 0) != 0) return false;
    cleanup.add([memory, given, range] { memory.free(given, range.size); });
    if (given != range.address) return false;
  }
  const Properties properties{.location = {.device = device}};
  const Access access{properties.location};
  size_t page_bytes = 0;
  cu.check(memory.page_bytes(&page_bytes, &properties, 0), kDoing);
  for (const AddressRange& range : whole_units(std::move(ranges), page_bytes)) {
    uint64_t handle = 0;
    cu.check(memory.create(&handle, range.size, &properties, 0), kDoing);
    cleanup.add([memory, handle] { memory.release(handle); });
    cu.check(memory.map(range.address, range.size, 0, handle, 0), kDoing);
    cleanup.add([memory, range] { memory.unmap(range.address, range.size); });
    cu.check(memory.set_access(range.address, range.size, &access, 1), kDoing);
  }
  return true;
}

}  // namespace wg::cuda
