// What a kernel's code does with a binding. Recorders state it and the store keeps it, so it needs no other header.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace wg::capture {

// One float member of a struct: `width` floats side by side at `offset`, and again every `stride` bytes.
// `struct { vec3 direction; uint id; } particles[]` has the one member {"f32", 0, 3, 16}.
struct FloatMember {
  std::string dtype;
  int64_t offset = 0;  // from the start of the binding
  int64_t width = 1;
  int64_t stride = 0;  // 0 for a member that is there only once
  int64_t count = 0;   // of repeats; 0 for as many as the binding holds
  static auto fields(auto& r) { return std::tie(r.dtype, r.offset, r.width, r.stride, r.count); }
};

enum class Access : uint8_t {
  No,
  Maybe,  // the code could not be read, or the address goes where it cannot be followed
  Yes,    // the code has such a load or store
};

// What the kernel's code does with a slot. It never depends on which bytes changed.
struct CodeUse {
  Access reads = Access::Maybe;  // a Vulkan `inout` buffer that is only stored to has No
  Access writes = Access::Maybe;

  // Whether the stored values were traced back through the code. The next four mean nothing without it.
  bool has_traced_stores = false;
  // Such a constant can reach a store: through selects, branches, casts, min, max or an addition, as a mask does.
  bool stores_nan = false;  // Or a logarithm can, which makes one of a negative number.
  bool stores_inf = false;
  bool stores_negative_inf = false;
  // Every stored value is a constant, or was loaded and is stored without arithmetic or a narrowing cast.
  bool only_copies = false;

  // No store of this launch falls outside these bytes of the binding. The end is -1 where there is no known bound.
  // This is what tells a NaN that a steady loop writes again from a stale one further on in a large buffer.
  int64_t written_begin = 0;
  int64_t written_end = -1;

  static auto fields(auto& r) {
    return std::tie(r.reads, r.writes, r.has_traced_stores, r.stores_nan, r.stores_inf, r.stores_negative_inf,
                    r.only_copies, r.written_begin, r.written_end);
  }
};

}  // namespace wg::capture
