// Runs typed calls on a model of L0A, to find which fractal lands in which slot and what goes wrong.
#pragma once

#include "capture/code/tiles/operand.h"
#include "capture/code/tiles/script.h"

namespace wg::tiles {

// One step of a call.
struct Move {
  size_t call = 0;  // A place in Review::calls.
  int64_t fractal = 0;
  int64_t slot = 0;
  bool out_of_range = false;  // The fractal is outside the operand.
  bool overwrites = false;

  bool fits() const { return slot >= 0 && slot < kSlots; }
};

// What each slot was last given.
using Slots = std::array<std::optional<Move>, kSlots>;

struct Review {
  // `dtype` is that of pointers with none of their own. Without `source`, only reads before its start are out of range.
  Review(std::string_view text, DType dtype, const std::optional<Operand>& source);

  int64_t block_count() const { return calls.empty() ? 0 : calls.back().block + 1; }
  // L0A after the block's last call.
  Slots slots_after(int64_t block) const;
  // The call's steps, as if L0A were empty. One with a field out of range or a misaligned pointer has none.
  std::vector<Move> moves(size_t call) const;

  std::optional<Operand> operand;  // The source, in the type of the first call.
  std::vector<TypedCall> calls;
  std::vector<Problem> problems;  // By line.
  Cost cost;                      // Of the calls that move something.
};

// "fractals 6, 4, 2, 0 into slots 0, 3, 6, 9", with the middle of a long list left out.
std::string describe_moves(const Call& call);

}  // namespace wg::tiles
