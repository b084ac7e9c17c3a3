// What a recorder tells of the memory behind its buffers: which of them share it, and whether the host can read it.
#pragma once

#include <optional>

#include "capture/recorders/spool/values.h"

namespace wg::spool {

// With no buffer, it says that the memory has just been mapped, or else that it is new.
struct Placement {
  int64_t memory = 0;  // A key, which a new allocation may take over. 0 where the buffer's is unknown.
  bool is_mapped = false;
  int64_t buffer = 0;
  int64_t offset = 0;
};

inline int64_t memory_key(const void* memory) { return reinterpret_cast<intptr_t>(memory); }

// It travels as a transfer that has no place among the passes.
inline constexpr int64_t kPlacementNumber = INT32_MIN;

inline Transfer as_record(const Placement& placement) {
  return {kPlacementNumber, placement.is_mapped, placement.buffer, placement.offset, placement.memory};
}

inline std::optional<Placement> placement_in(const Transfer& record) {
  if (record.after_number != kPlacementNumber) return std::nullopt;
  return Placement{record.from_buffer, record.is_fill, record.to_buffer, record.to_offset};
}

}  // namespace wg::spool
