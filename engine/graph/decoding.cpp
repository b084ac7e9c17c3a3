#include "engine/graph/decoding.h"

namespace wg {
namespace {

// The first of the two Views that spread_over_blocks made, as [outer, blocks, block, inner].
const Value* spread_under(const Graph& graph, ValueId id) {
  if (!graph[id].is<View>()) return nullptr;
  const Value& spread = graph[graph[id].inputs[0]];
  return spread.is<View>() && spread.shape.size() == 4 ? &spread : nullptr;
}

}  // namespace

ValueId spread_over_blocks(Builder& builder, ValueId scales, const Shape& shape, const Blocks& blocks) {
  const BlockLayout layout = block_layout(shape, builder.shape(scales), blocks);
  const DType dtype = builder.dtype(scales);
  const int64_t block_count = divide_up(layout.length, layout.block);
  const ValueId spread = builder.add(View{0, {layout.outer_stride, layout.block_stride, 0, layout.inner_stride}},
                                     {scales}, dtype, {layout.outer, block_count, layout.block, layout.inner});
  // The second View steps over what a ragged last block lacks.
  View crop{0, strides_of(shape)};
  if (layout.outer > 1 && layout.length > 0) {
    for (int64_t axis = 0; axis < blocks.axis; ++axis)
      crop.strides[axis] = crop.strides[axis] / layout.length * block_count * layout.block;
  }
  return builder.add(std::move(crop), {spread}, dtype, shape);
}

ValueId decode(Builder& builder, const Decoding& decoding) {
  const Shape shape = builder.shape(decoding.codes);
  const ValueId scales = spread_over_blocks(builder, decoding.scales, shape, decoding.blocks);
  const ValueId zero_points = spread_over_blocks(builder, decoding.zero_points, shape, decoding.blocks);
  return builder.apply(ScalarOp::Dequantize, {decoding.codes, scales, zero_points});
}

std::optional<Decoding> decoding_of(const Graph& graph, ValueId id) {
  const Value& value = graph[id];
  if (!value.is(ScalarOp::Dequantize) || value.count() == 0) return std::nullopt;
  const Value* scales = spread_under(graph, value.inputs[1]);
  const Value* zero_points = spread_under(graph, value.inputs[2]);
  if (scales == nullptr || zero_points == nullptr) return std::nullopt;

  Blocks blocks{.size = scales->as<View>()->strides[3] == 0 ? 0 : scales->shape[2]};
  const Shape& scales_shape = graph[scales->inputs[0]].shape;
  const int64_t last_axis = std::ssize(blocks.size == 0 ? value.shape : scales_shape) - 1;
  for (int64_t outer = 1; blocks.axis < last_axis && outer * value.shape[blocks.axis] <= scales->shape[0];)
    outer *= value.shape[blocks.axis++];
  return Decoding{value.inputs[0], scales->inputs[0], zero_points->inputs[0], blocks};
}

}  // namespace wg
