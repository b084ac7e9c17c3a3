// What was seen of a recorded pass's values, as plain facts. capture/analysis/values draws the conclusions.
#pragma once

#include <algorithm>

#include "capture/store/code_use.h"
#include "capture/store/records.h"
#include "capture/store/tensor_view.h"

namespace wg::capture {

// `count` elements of one kind. The first starts at `offset` bytes into the binding, and the last ends `size` further.
struct SpecialRun {
  Special kind = Special::Nan;
  DType dtype = DType::F32;
  int64_t offset = 0;
  int64_t size = 0;
  int64_t count = 0;
  bool is_located = true;  // If not, they lie anywhere in those bytes.

  int64_t end() const { return offset + size; }
  int64_t width() const { return size_in_bytes(dtype, 1); }
  // Whether nothing else lies between them.
  bool is_solid() const { return count == size / width(); }
  bool is_nan() const { return kind == Special::Nan || kind == Special::OddNan; }
  bool overlaps(int64_t begin, int64_t stop) const { return offset < stop && begin < end(); }
};

// A value, and where its special elements lie: by kind, then in order.
struct Contents {
  Value value;
  std::vector<SpecialRun> runs;
  double rms = NAN;  // Of the finite elements. NaN where it is unknown.
};

struct SlotFacts {
  Binding binding;
  CodeUse use;
  bool is_typed = false;  // Whether it is known where its floats lie, if it has any.
  bool is_guess = false;
  bool is_extent_guess = false;  // It may run on over other tensors.
  bool knows_rewrites = false;   // The recorder found out which unchanged special elements the pass wrote again.
  std::string unread;            // Why some or all of it has no snapshot.

  std::shared_ptr<const Contents> before;  // Either is null where there is no such snapshot.
  std::shared_ptr<const Contents> after;
  std::vector<ByteRange> changes;
  // The special elements that it changed, or is known to have written again: by kind, then in order.
  std::vector<SpecialRun> changed_runs;
  Magnitudes magnitudes;

  // Whether the bytes before and after were compared. If not, the three above are empty, and a slot that is only
  // written may have no `before`.
  bool is_compared = true;
  std::optional<TensorView> view;  // Where the recorder knows more than the snapshots' own type and shape.
  bool is_fresh = false;           // Nothing had written this memory since it was allocated.
  bool is_scratch = false;         // It is an operator's own working memory, and has no snapshots.
  // An operator launched this kernel several times over the tensor. The snapshots are from before and after them all.
  bool is_shared = false;

  bool may_be_written() const { return use.writes != Access::No; }
  // A slot that the code never writes can still change, through another binding of the same memory.
  bool is_known_output() const {
    return use.writes == Access::Yes || (may_be_written() && !(changes.empty() && changed_runs.empty()));
  }
  bool has_change_in(int64_t begin, int64_t end) const;
  // Whether all of it was searched for special elements.
  bool is_searched() const { return is_typed && unread.empty(); }
};

struct PassFacts {
  Id pass = 0;
  Id kernel = 0;
  int64_t workgroups = 1;
  int64_t invocations = 1;
  std::string argument_bytes;
  std::vector<SlotFacts> slots;
  std::string unseen;  // Why it may write memory that is in none of the slots.

  // Whether all that it may write was searched.
  bool is_searched() const {
    return unseen.empty() && std::ranges::all_of(slots, [](const SlotFacts& slot) {
             return slot.is_searched() || !slot.may_be_written();
           });
  }
  void set_launch_size(const Extent& grid, const Extent& workgroup);
};

// A copy or a fill, in its place among the passes.
struct Transfer {
  Id after_pass = 0;  // The last that was submitted before it.
  bool is_fill = false;
  Id to_buffer = 0;  // 0 for the host's memory.
  int64_t to_offset = 0;
  Id from_buffer = 0;
  int64_t from_offset = 0;
  int64_t size = 0;
};

}  // namespace wg::capture
