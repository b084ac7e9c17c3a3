// Describes a matmul's operand to Hopper's tensor copies, which move a box of it at a time.
#pragma once

#include "engine/kernels/matmul.h"

namespace wg {

// An operand as lines of contiguous elements. Within a period of each axis, the lines are a fixed pitch apart. A period
// is the whole axis, unless a view interleaves it with another, as one that joins attention's heads does.
struct Lines {
  ValueId operand = kNoValue;
  bool are_columns = false;
  int64_t count = 0;
  int64_t length = 0;
  int64_t count_period = 0;
  int64_t length_period = 0;
  int64_t pitch = 0;
  bool is_one_matrix = false;  // that the whole batch shares

  bool suits_box(int64_t box_count, int64_t box_length) const {
    return (count_period == count || count_period % box_count == 0) &&
           (length_period == length || length_period % box_length == 0);
  }
  bool can_interleave() const { return is_one_matrix && count % 32 == 0; }
};

// Nothing unless every line starts on a multiple of 16 bytes.
std::optional<Lines> lines_of(const Plan& plan, const Group& group, const Target& target, ValueId operand,
                              bool are_columns);

// Adds a tensor map, and the hook NAME(to, barrier, receivers, batch, line, along), which starts to copy 128 bytes of
// each of `box_count` lines. With `interleaves`, each 32 lines arrive in the order that leaves a thread the sums of
// eight neighbouring ones.
void write_box_hook(PassWriter& pass, const std::string& name, const Lines& lines, int64_t box_count, bool interleaves,
                    bool is_multicast);

}  // namespace wg
