// What the generators of matmuls and convolutions on matrix units share.
#pragma once

#include "engine/kernels/matmul.h"

namespace wg {

constexpr int64_t kFp16Piece = 8;  // the values in 16 bytes

// A convolution is a matmul whose rows are the images' places, whose columns are the output channels, and whose k runs
// through the taps, and within each through the channels. Its groups are the batch.
struct Fp16Problem {
  const Value& value;
  MatmulSizes sizes;
  bool a_along_k = true;
  bool b_along_k = true;
  bool stores_across = false;  // neighbouring rows of the result lie side by side

  Fp16Problem(const Plan& plan, const Group& group);

  int64_t longest_run() const { return stores_across || sizes.n % kFp16Piece != 0 ? 1 : kFp16Piece; }
};

struct Fp16Tile {
  int64_t m, n, k;
};

// The hooks piece_a, piece_b and store, the last for runs of that length, and the constants for the sizes. A piece runs
// along k, or for the right operand along whichever axis is contiguous.
void write_fp16_hooks(PassWriter& pass, const Fp16Problem& problem, const Fp16Tile& tile, int64_t run);
int64_t tile_count(const Fp16Problem& problem, const Fp16Tile& tile);

// For Vulkan devices whose fragments are laid out as those of mma. Empty where the kernel does not suit.
std::vector<Variant> mma_matmul_variants(const Plan& plan, const Group& group, const Target& target);

}  // namespace wg
