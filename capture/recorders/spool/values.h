// What a recorder says of a pass's buffers: their bytes, and what the kernel's code does with them.
// These are facts. Whether one of them is a fault is decided by capture/analysis/values.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace wg::spool {

// Bytes that Writer::keep has put into the spool, as the places of their pieces in it.
struct Kept {
  struct Piece {
    int64_t position = 0;
    int64_t size = 0;
    // XXH3-128 of the bytes. It becomes the key of the capture's chunk, so that they are hashed only once.
    uint64_t hash_low = 0;
    uint64_t hash_high = 0;
    static auto fields(auto& r) { return std::tie(r.position, r.size, r.hash_low, r.hash_high); }
    bool operator==(const Piece&) const = default;
  };
  std::vector<Piece> pieces;
  static auto fields(auto& r) { return std::tie(r.pieces); }
};

// How the types of a slot are known.
enum class TypeSource : uint8_t {
  Guessed,   // from a kernel's name, or from declarations that disagree; dropped if the bytes look like noise
  Inferred,  // from the code's stores: a float cast to uint, two fp16 packed into one
  Stated,    // declared, and stored as declared
};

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
  bool stores_nan = false;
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

struct SlotValues {
  int64_t slot = 0;
  // The type of the values, which need not be the declared one: "f32" for floats stored as uint, "f16" for packed
  // pairs. An integer type says that the slot holds no floats. Empty where it is unknown, or where types are mixed.
  std::string dtype;
  TypeSource type_source = TypeSource::Stated;
  std::vector<int64_t> shape;  // empty for a flat array
  // Only for a slot of mixed types: where its floats lie. No other byte is read as a float.
  std::vector<FloatMember> members;
  CodeUse use;

  Kept before;  // from the start of the binding; shorter than it where it is too large
  Kept after;   // of the same range, changed or not; empty only where `use.writes` is No
  // Why `before` is empty or short, as a clause: "it is larger than 256 MiB". Empty where all of it was read.
  std::string unread;

  static auto fields(auto& r) {
    return std::tie(r.slot, r.dtype, r.type_source, r.shape, r.members, r.use, r.before, r.after, r.unread);
  }
};

// A pass's snapshots, in the order of execution, and before its Pass. While snapshots are asked for, every chosen pass
// has one, even if nothing could be read, and it lists every slot that the pass may write.
struct Values {
  int64_t number = 0;
  int64_t launch = 0;
  std::vector<SlotValues> slots;
  // Why the pass may write memory that is in none of the slots, as a clause: "it ran inside a CUDA graph", "it writes
  // through an address that was not followed". Empty where the slots are all that it writes.
  std::string unseen;
  static auto fields(auto& r) { return std::tie(r.number, r.launch, r.slots, r.unseen); }
};

}  // namespace wg::spool
