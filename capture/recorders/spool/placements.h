// What a recorder tells of the memory behind its buffers: which of them share it, and whether the host can read it.
#pragma once

#include <cstdint>
#include <tuple>

namespace wg::spool {

// With no buffer, it says that the memory has just been mapped, or else that it is new.
struct Placement {
  int64_t memory = 0;  // A key, which a new allocation may take over. 0 where the buffer's is unknown.
  bool is_mapped = false;
  int64_t buffer = 0;
  int64_t offset = 0;
  static auto fields(auto& r) { return std::tie(r.memory, r.is_mapped, r.buffer, r.offset); }
};

inline int64_t memory_key(const void* memory) { return reinterpret_cast<intptr_t>(memory); }

}  // namespace wg::spool
