// What a recorder says of a pass's buffers: their statistics or bytes, and what the kernel's code does with them.
// These are facts. Whether one of them is a fault is decided by capture/analysis/values.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "capture/store/code_use.h"
#include "capture/store/specials.h"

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

// A guessed type is dropped if the bytes look like noise.
using TypeSource = capture::Certainty;

// Of a binding.
struct ByteRange {
  int64_t offset = 0;
  int64_t size = 0;
  static auto fields(auto& r) { return std::tie(r.offset, r.size); }
};

// `count` elements of one kind. The first starts at `offset` bytes into the binding, and the last ends `size` further.
struct SpecialRun {
  capture::Special kind = capture::Special::Nan;
  std::string dtype;
  int64_t offset = 0;
  int64_t size = 0;
  int64_t count = 0;
  bool is_located = true;  // If not, they lie anywhere in those bytes.
  static auto fields(auto& r) { return std::tie(r.kind, r.dtype, r.offset, r.size, r.count, r.is_located); }
};

// Statistics that were taken on the device, of a slot's elements in the order in which they lie in memory. Those of a
// slot of no one type are of its 32-bit words.
struct Summary {
  int64_t size = 0;  // of the bytes that it covers from the binding's start, with any gaps; 0 where none was taken
  int64_t finite_count = 0;
  double min = 0;  // of the finite elements, as are the next three
  double max = 0;
  double sum = 0;
  double sum_of_squares = 0;
  int64_t nan_count = 0;
  int64_t inf_count = 0;
  int64_t zero_count = 0;
  uint64_t hash = 0;             // as engine/tensor/stats.h has it, of the elements packed side by side
  std::vector<SpecialRun> runs;  // those of each kind in order
  static auto fields(auto& r) {
    return std::tie(r.size, r.finite_count, r.min, r.max, r.sum, r.sum_of_squares, r.nan_count, r.inf_count,
                    r.zero_count, r.hash, r.runs);
  }
};

// What a pass changed in a slot, where the device compared the bytes.
struct DeviceChanges {
  bool is_compared = false;
  std::vector<ByteRange> ranges;  // in order
  std::vector<SpecialRun> runs;
  capture::Magnitudes magnitudes;
  static auto fields(auto& r) { return std::tie(r.is_compared, r.ranges, r.runs, r.magnitudes); }
};

// Each moment has a summary, bytes or both. A slot that is only written may lack `before`.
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

  Summary before_summary;
  Summary after_summary;
  DeviceChanges changes;

  std::vector<int64_t> strides;     // of `shape`, in elements; with these the slot has a tensor view
  bool is_extent_inferred = false;  // It is that of an allocation, which need not be one tensor.
  bool is_fresh = false;            // Nothing has written this memory since it was allocated.
  bool is_scratch = false;          // It is an operator's own working memory, and has no snapshots.
  // An operator launched this kernel several times over the tensor. The snapshots are from before and after them all.
  bool is_shared = false;

  static auto fields(auto& r) {
    return std::tie(r.slot, r.dtype, r.type_source, r.shape, r.members, r.use, r.before, r.after, r.unread,
                    r.is_extent_guess, r.knows_rewrites, r.rewritten, r.before_summary, r.after_summary, r.changes,
                    r.strides, r.is_extent_inferred, r.is_fresh, r.is_scratch, r.is_shared);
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

// A copy or a fill, while snapshots are asked for. It comes before the Pass of the next number.
struct Transfer {
  int64_t after_number = 0;  // of the last pass that was submitted before it
  bool is_fill = false;
  int64_t to_buffer = 0;  // 0 for the host's memory
  int64_t to_offset = 0;
  int64_t from_buffer = 0;
  int64_t from_offset = 0;
  int64_t size = 0;
  static auto fields(auto& r) {
    return std::tie(r.after_number, r.is_fill, r.to_buffer, r.to_offset, r.from_buffer, r.from_offset, r.size);
  }
};

}  // namespace wg::spool
