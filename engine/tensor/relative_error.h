// The one measure of how far a tensor is from another: |actual - expected| / |expected| in the L2 norm, or |actual|
// where the expected is all zeros.
#pragma once

#include "engine/tensor/tensor.h"

namespace wg {

// Takes the elements a pair at a time, so that neither tensor need be held whole.
class RelativeError {
 public:
  // Returns how far apart the two are: 0 for two NaNs or equal infinities, and infinity if only one is finite.
  double add(const Tensor& actual, const Tensor& expected, int64_t index);

  // Infinity if any pair was infinitely far apart.
  double of_all() const;
  // Leaves out the pairs with a NaN or an Inf. NaN if there is no other.
  double of_finite() const;

 private:
  // The squares of an f64 need a wider exponent than its own.
  long double distance_ = 0;
  long double norm_ = 0;
  int64_t finite_count_ = 0;
  bool has_infinite_gap_ = false;
};

// The tensors have the same number of elements.
RelativeError compare_tensors(const Tensor& actual, const Tensor& expected);

}  // namespace wg
