#include "engine/tensor/tensor.h"

#include <fmt/format.h>

#include "engine/base/error.h"

namespace wg {
namespace {

template <typename Store>
Tensor filled(DType dtype, Shape shape, size_t count, Store store) {
  if (element_count(shape) != static_cast<int64_t>(count)) {
    throw bad_input("{} values do not fill the shape {}", count, format_shape(shape));
  }
  std::vector<std::byte> bytes(size_in_bytes(dtype, static_cast<int64_t>(count)));
  for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) store(bytes.data(), i);
  return tensor_from_bytes(dtype, std::move(shape), std::move(bytes));
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  constexpr int64_t kLimit = int64_t{1} << 48;
  int64_t nonzero_count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    empty |= size == 0;
    if (size < 0 || __builtin_mul_overflow(nonzero_count, size == 0 ? 1 : size, &nonzero_count) ||
        nonzero_count > kLimit) {
      throw bad_input("the shape {} is {}", fmt::join(shape, "x"), size < 0 ? "negative" : "too large");
    }
  }
  return empty ? 0 : nonzero_count;
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Shape unravel(int64_t index, const Shape& shape) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0 && index > 0; index /= shape[axis])
    coordinates[axis] = index % shape[axis];
  return coordinates;
}

std::string format_shape(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

Tensor tensor_from_bytes(DType dtype, Shape shape, std::vector<std::byte> bytes) {
  const int64_t size = size_in_bytes(dtype, element_count(shape));
  if (size != static_cast<int64_t>(bytes.size())) {
    throw bad_input("a tensor of {} {} needs {} bytes, not {}", name_of(dtype), format_shape(shape), size,
                    bytes.size());
  }
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return {dtype, std::move(shape), {*owner, owner}};
}

Tensor tensor_from_reals(DType dtype, Shape shape, const std::vector<double>& values) {
  return filled(dtype, std::move(shape), values.size(),
                [&](std::byte* data, int64_t i) { store_real(dtype, data, i, values[i]); });
}

Tensor tensor_from_integers(DType dtype, Shape shape, const std::vector<int64_t>& values) {
  return filled(dtype, std::move(shape), values.size(),
                [&](std::byte* data, int64_t i) { store_integer(dtype, data, i, values[i]); });
}

Tensor convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  const bool through_real = is_float(tensor.dtype) || is_float(dtype);
  return filled(dtype, tensor.shape, tensor.count(), [&](std::byte* data, int64_t i) {
    through_real ? store_real(dtype, data, i, tensor.real(i)) : store_integer(dtype, data, i, tensor.integer(i));
  });
}

}  // namespace wg
