// Quantised tensors: codes, with a scale and a zero point for each block of them.
#pragma once

#include <optional>

#include "engine/tensor/tensor.h"

namespace wg {

// Which codes share a scale. One scale alone serves the whole tensor, whatever these say.
struct Blocks {
  int64_t axis = 0;
  // With 0, each position on the axis has one scale. Otherwise the scales have the codes' shape, but for an entry on
  // the axis to each run of this many codes; where they have fewer axes, the runs go on through the codes' last ones.
  int64_t size = 0;
};

// The codes seen as [outer, length, inner], and the steps through the scales along each of the three.
struct BlockLayout {
  int64_t outer, length, inner;
  int64_t block;
  int64_t outer_stride, block_stride, inner_stride;

  int64_t scale_index(int64_t code_index) const {
    const int64_t row = code_index / inner;
    return row / length * outer_stride + row % length / block * block_stride + code_index % inner * inner_stride;
  }
};

// Throws if the scales' shape does not fit.
BlockLayout block_layout(const Shape& codes, const Shape& scales, const Blocks& blocks);

struct Quantised {
  Tensor codes;
  Tensor scales;
};

// Symmetric: a block's largest magnitude becomes the type's largest code. The blocks run through the axes from
// `blocks.axis` up to `end_axis`, which is the next or the last. Gives nothing for a tensor with a NaN or an Inf.
std::optional<Quantised> quantise(const Tensor& tensor, DType dtype, const Blocks& blocks, int64_t end_axis);

}  // namespace wg
