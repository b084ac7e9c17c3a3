// Shapes, and dense row-major tensors in host memory.
#pragma once

#include <string>
#include <vector>

#include "engine/base/file.h"
#include "engine/tensor/dtype.h"

namespace wg {

using Shape = std::vector<int64_t>;

// Throws on a negative size, or a count that no memory could hold.
int64_t element_count(std::span<const int64_t> shape);
// Row-major, in elements.
Shape strides_of(const Shape& shape);
// The coordinates of a flat index.
Shape unravel(int64_t index, const Shape& shape);
// "2x64", or "scalar".
std::string format_shape(const Shape& shape);

inline int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
inline int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

// Immutable, so copies are cheap.
struct Tensor {
  DType dtype = DType::F32;
  Shape shape;
  SharedBytes bytes;

  int64_t count() const { return element_count(shape); }
  double real(int64_t index) const { return load_real(dtype, bytes.span.data(), index); }
  int64_t integer(int64_t index) const { return load_integer(dtype, bytes.span.data(), index); }
};

// Each throws if the data does not fit the shape.
Tensor tensor_from_bytes(DType dtype, Shape shape, std::vector<std::byte> bytes);
Tensor tensor_from_reals(DType dtype, Shape shape, const std::vector<double>& values);
Tensor tensor_from_integers(DType dtype, Shape shape, const std::vector<int64_t>& values);

Tensor convert(const Tensor& tensor, DType dtype);

// |actual - expected| / |expected|, or |actual| where the expected is all zeros. NaNs and equal infinities in the
// same places agree; any other non-finite element, or another element count, gives infinity.
double relative_l2_error(const Tensor& actual, const Tensor& expected);

}  // namespace wg
