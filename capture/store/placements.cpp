#include "capture/store/placements.h"

#include "capture/store/database.h"
#include "capture/store/reader.h"

namespace wg::capture {

void set_buffer_place(Database& database, Id buffer, const BufferPlace& place) {
  database.write("INSERT OR REPLACE INTO buffer_place VALUES (?, ?, ?, ?)", buffer, place.memory, place.offset,
                 int64_t{place.is_mapped});
}

void set_memory_mapped(Database& database, Id memory) {
  database.write("UPDATE buffer_place SET is_mapped = 1 WHERE buffer = ?", memory);
}

BufferPlaces::BufferPlaces(const Reader& reader) {
  constexpr int64_t kMostOffset = int64_t{1} << 48;
  const auto database = reader.connect();
  if (database->has_table("buffer_place")) {
    for (Statement row = database->query("SELECT buffer, memory, start, is_mapped FROM buffer_place"); row.step();) {
      if (row.integer(0) <= 0 || row.integer(1) <= 0) {
        has_unplaced_ = true;
        continue;
      }
      places_[row.integer(0)] = {row.integer(1), std::clamp<int64_t>(row.integer(2), 0, kMostOffset),
                                 row.integer(3) != 0};
    }
  }
  const auto is_vulkan = [](const Kernel& kernel) { return kernel.api == "vulkan"; };
  is_unsaid_ = places_.empty() && !has_unplaced_ && std::ranges::any_of(reader.kernels(), is_vulkan);
}

BufferPlace BufferPlaces::of(Id buffer) const {
  const auto found = places_.find(buffer);
  return found == places_.end() ? BufferPlace{buffer} : found->second;
}

bool BufferPlaces::may_be_mapped(Id buffer) const { return is_unsaid_ || of(of(buffer).memory).is_mapped; }

void BufferPlaces::move_to_memory(Id& buffer, int64_t& offset) const {
  const BufferPlace place = of(buffer);
  buffer = place.memory;
  offset += place.offset;
}

void BufferPlaces::move_to_memory(PassFacts& pass) const {
  for (SlotFacts& slot : pass.slots) move_to_memory(slot.binding.buffer, slot.binding.offset);
}

void BufferPlaces::move_to_memory(Transfer& transfer) const {
  move_to_memory(transfer.to_buffer, transfer.to_offset);
  move_to_memory(transfer.from_buffer, transfer.from_offset);
}

}  // namespace wg::capture
