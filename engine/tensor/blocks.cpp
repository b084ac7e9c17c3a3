#include "engine/tensor/blocks.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "engine/base/error.h"

namespace wg {
namespace {

// Calls visit(code index, scale index) in memory order, without a division for each element.
template <typename Visit>
void for_each_code(const BlockLayout& layout, const Visit& visit) {
  int64_t index = 0;
  for (int64_t outer = 0; outer < layout.outer; ++outer) {
    int64_t first_scale = outer * layout.outer_stride;
    for (int64_t start = 0; start < layout.length; start += layout.block, first_scale += layout.block_stride) {
      for (int64_t left = std::min(layout.block, layout.length - start); left > 0; --left) {
        for (int64_t inner = 0; inner < layout.inner; ++inner) visit(index++, first_scale + inner);
      }
    }
  }
}

}  // namespace

BlockLayout block_layout(const Shape& codes, const Shape& scales, const Blocks& blocks) {
  if (element_count(scales) == 1) {
    const int64_t count = element_count(codes);
    return {1, count, 1, std::max<int64_t>(count, 1), 0, 0, 0};
  }
  const auto misfit = [&] {
    return bad_input("scales of {} do not fit axis {} of {}{}", format_shape(scales), blocks.axis, format_shape(codes),
                     blocks.size == 0 ? "" : fmt::format(" in blocks of {}", blocks.size));
  };
  if (blocks.axis < 0 || blocks.axis >= std::ssize(codes) || blocks.size < 0) throw misfit();
  const bool runs_on = blocks.size != 0 && std::ssize(scales) == blocks.axis + 1;
  const int64_t end_axis = runs_on ? std::ssize(codes) : blocks.axis + 1;
  const std::span sizes(codes);
  const int64_t outer = element_count(sizes.first(blocks.axis));
  const int64_t length = element_count(sizes.subspan(blocks.axis, end_axis - blocks.axis));
  const int64_t inner = element_count(sizes.subspan(end_axis));
  if (blocks.size == 0) {
    if (scales != Shape{length}) throw misfit();
    return {outer, length, inner, 1, 0, 1, 0};
  }
  const int64_t block = std::min(blocks.size, std::max<int64_t>(length, 1));
  Shape expected = codes;
  if (runs_on) expected.resize(scales.size());
  expected[blocks.axis] = divide_up(length, block);
  if (scales != expected) throw misfit();
  return {outer, length, inner, block, expected[blocks.axis] * inner, inner, 1};
}

std::optional<Quantised> quantise(const Tensor& tensor, DType dtype, const Blocks& blocks, int64_t end_axis) {
  const int64_t length = element_count(std::span(tensor.shape).subspan(blocks.axis, end_axis - blocks.axis));
  Shape scales_shape = tensor.shape;
  scales_shape.erase(scales_shape.begin() + blocks.axis + 1, scales_shape.begin() + end_axis);
  scales_shape[blocks.axis] = (length - 1) / blocks.size + 1;
  const BlockLayout layout = block_layout(tensor.shape, scales_shape, blocks);

  std::vector<double> scales(element_count(scales_shape));
  bool finite = true;
  for_each_code(layout, [&](int64_t index, int64_t scale) {
    const double magnitude = std::abs(tensor.real(index));
    finite = finite && std::isfinite(magnitude);
    scales[scale] = std::max(scales[scale], magnitude);
  });
  if (!finite) return std::nullopt;
  const bool whole = !is_float(dtype);
  const double largest = whole ? (1 << (bits_of(dtype) - 1)) - 1 : largest_of(dtype);
  // GPUs may flush a subnormal scale to zero.
  for (double& scale : scales) scale = scale == 0 ? 0 : std::max<double>(static_cast<float>(scale / largest), FLT_MIN);

  std::vector<std::byte> codes(size_in_bytes(dtype, tensor.count()));
  for_each_code(layout, [&](int64_t index, int64_t scale) {
    const double code = scales[scale] == 0 ? 0 : tensor.real(index) / scales[scale];
    store_real(dtype, codes.data(), index, whole ? std::nearbyint(code) : code);
  });
  return Quantised{tensor_from_bytes(dtype, tensor.shape, std::move(codes)),
                   tensor_from_reals(DType::F32, std::move(scales_shape), scales)};
}

}  // namespace wg
