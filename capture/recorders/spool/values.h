// What a recorder says of a pass's buffers: their bytes, and what the kernel's code does with them.
// These are facts. Whether one of them is a fault is decided by capture/analysis/values.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "capture/store/code_use.h"

namespace wg::spool {

using capture::Access;
using capture::CodeUse;
using capture::FloatMember;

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

// Of a binding.
struct ByteRange {
  int64_t offset = 0;
  int64_t size = 0;
  static auto fields(auto& r) { return std::tie(r.offset, r.size); }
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

  // The binding's end is not known, so it may run on over other tensors.
  bool is_extent_guess = false;
  // Where the recorder has found out which of the unchanged NaNs and infinities the pass wrote again. `rewritten` are
  // those, in order, and all the others were left alone.
  bool knows_rewrites = false;
  std::vector<ByteRange> rewritten;

  static auto fields(auto& r) {
    return std::tie(r.slot, r.dtype, r.type_source, r.shape, r.members, r.use, r.before, r.after, r.unread,
                    r.is_extent_guess, r.knows_rewrites, r.rewritten);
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
