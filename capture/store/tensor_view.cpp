#include "capture/store/tensor_view.h"

#include <algorithm>
#include <numeric>

namespace wg::capture {
namespace {

// Those along which the address moves.
std::vector<size_t> axes_by_falling_stride(const TensorView& view) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] > 0) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater(), [&](size_t axis) { return view.strides[axis]; });
  return axes;
}

}  // namespace

int64_t TensorView::stored_count() const {
  int64_t count = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) count *= strides[axis] == 0 ? 1 : shape[axis];
  return count;
}

int64_t TensorView::span() const {
  if (std::ranges::count(shape, 0) > 0) return 0;
  int64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return last + 1;
}

Shape TensorView::stored_shape() const {
  if (has_gaps()) return {span()};
  const std::vector<size_t> axes = axes_by_falling_stride(*this);
  if (std::ranges::is_sorted(axes) && element_count(shape) == stored_count()) return shape;
  Shape stored;
  for (const size_t axis : axes) stored.push_back(shape[axis]);
  return stored;
}

int64_t TensorView::element_at(const Shape& index) const {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

std::optional<Shape> TensorView::index_of(int64_t element) const {
  Shape index(shape.size(), 0);
  for (const size_t axis : axes_by_falling_stride(*this)) {
    index[axis] = std::min(element / strides[axis], shape[axis] - 1);
    element -= index[axis] * strides[axis];
  }
  return element == 0 ? std::optional(index) : std::nullopt;
}

}  // namespace wg::capture
