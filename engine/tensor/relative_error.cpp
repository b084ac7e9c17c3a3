#include "engine/tensor/relative_error.h"

#include <cmath>

namespace wg {

double RelativeError::add(const Tensor& actual, const Tensor& expected, int64_t index) {
  const double found = actual.real(index);
  const double wanted = expected.real(index);
  if (!std::isfinite(found) || !std::isfinite(wanted)) {
    const bool agree = found == wanted || (std::isnan(found) && std::isnan(wanted));
    has_infinite_gap_ |= !agree;
    return agree ? 0 : HUGE_VAL;
  }
  long double gap = std::abs(static_cast<long double>(found) - wanted);
  // Past 2^53, different integers can be the same double.
  if (gap == 0 && !is_float(actual.dtype) && !is_float(expected.dtype) &&
      actual.integer(index) != expected.integer(index))
    gap = 1;
  distance_ += gap * gap;
  norm_ += static_cast<long double>(wanted) * wanted;
  ++finite_count_;
  return static_cast<double>(gap);
}

double RelativeError::of_all() const {
  if (has_infinite_gap_) return HUGE_VAL;
  return finite_count_ == 0 ? 0 : of_finite();
}

double RelativeError::of_finite() const {
  if (finite_count_ == 0) return NAN;
  return static_cast<double>(std::sqrt(norm_ > 0 ? distance_ / norm_ : distance_));
}

RelativeError compare_tensors(const Tensor& actual, const Tensor& expected) {
  RelativeError error;
  for (int64_t i = 0, count = expected.count(); i < count; ++i) error.add(actual, expected, i);
  return error;
}

double relative_l2_error(const Tensor& actual, const Tensor& expected) {
  return actual.count() == expected.count() ? compare_tensors(actual, expected).of_all() : HUGE_VAL;
}

}  // namespace wg
