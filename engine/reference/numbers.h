// Tensors as arrays of the three number types that the reference computes in.
#pragma once

#include <cstring>
#include <type_traits>

#include "engine/reference/reference.h"

namespace wg {

// Calls `function` with a zero of the type that holds the elements exactly: double, uint64_t or int64_t.
template <typename Function>
Tensor with_number_type(DType dtype, Function function) {
  if (is_float(dtype)) return function(0.0);
  return dtype == DType::U64 ? function(uint64_t{0}) : function(int64_t{0});
}

// Integers are added and multiplied unsigned, where overflow wraps.
template <typename Number>
using Wrapping = std::conditional_t<std::is_integral_v<Number>, uint64_t, double>;

// The elements from `first` on.
void read_reals(const Tensor& tensor, int64_t first, std::span<double> out);

template <typename Number>
std::vector<Number> numbers_of(const Tensor& tensor) {
  std::vector<Number> numbers(tensor.count());
  if constexpr (std::is_floating_point_v<Number>) {
    read_reals(tensor, 0, numbers);
  } else {
    for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = static_cast<Number>(tensor.integer(i));
  }
  return numbers;
}

// The tensor of the value's shape and reference type.
template <typename Number>
Tensor result_of(const Value& value, std::vector<Number> numbers) {
  const auto owner = std::make_shared<const std::vector<Number>>(std::move(numbers));
  const Tensor wide{std::is_floating_point_v<Number> ? DType::F64 : DType::I64,
                    value.shape,
                    {std::as_bytes(std::span(*owner)), owner}};
  return convert(wide, reference_dtype(value.dtype));
}

// The primitives that have files of their own.
Tensor evaluate_elementwise(const Value& value, const std::vector<Tensor>& operands);
Tensor evaluate_matmul(const Value& value, const Tensor& left, const Tensor& right);
Tensor evaluate_conv(const Value& value, const Tensor& image, const Tensor& weights);

// Min and Max as the primitives define them.
template <typename Number>
bool is_nan(Number number) {
  if constexpr (std::is_floating_point_v<Number>) return __builtin_isnan(number) != 0;
  return false;
}
template <typename Number>
Number min_or_nan(Number a, Number b) {
  return is_nan(a) || a < b ? a : b;
}
template <typename Number>
Number max_or_nan(Number a, Number b) {
  return is_nan(a) || a > b ? a : b;
}

}  // namespace wg
