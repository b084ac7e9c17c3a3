// The one shape of graph that decodes quantised codes, whether the model brought them or they were packed here.
#pragma once

#include "engine/graph/builder.h"
#include "engine/tensor/blocks.h"

namespace wg {

struct Decoding {
  ValueId codes;
  ValueId scales;
  ValueId zero_points;  // one, or as many as there are scales
  Blocks blocks;
};

// The scales or zero points, as Views that give each element of the shape its own.
ValueId spread_over_blocks(Builder& builder, ValueId scales, const Shape& shape, const Blocks& blocks);

// (codes - zero points) * scales, in the scales' type.
ValueId decode(Builder& builder, const Decoding& decoding);

// What `decode` made the value from, if it did.
std::optional<Decoding> decoding_of(const Graph& graph, ValueId id);

}  // namespace wg
