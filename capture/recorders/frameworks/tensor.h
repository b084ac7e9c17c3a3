// A tensor as a framework describes it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace wg::frameworks {

struct Tensor {
  static constexpr int kMostAxes = 8;
  uint64_t address = 0;    // of its first element
  std::string_view dtype;  // as engine/tensor/dtype.h names it; empty where it is unknown
  int width = 1;           // of an element, in bytes
  int rank = 0;
  std::array<int64_t, kMostAxes> shape{};
  std::array<int64_t, kMostAxes> strides{};  // in elements; none is negative

  // From its first element to its last.
  uint64_t bytes() const {
    int64_t last = 0;
    for (int axis = 0; axis < rank; ++axis) last += (shape[axis] - 1) * strides[axis];
    return static_cast<uint64_t>(last + 1) * width;
  }
  uint64_t end() const { return address + bytes(); }
  // A complex number becomes two reals on one more axis. Returns whether there was room for that.
  bool split_complex() {
    if (rank == kMostAxes) return false;
    for (int axis = 0; axis < rank; ++axis) strides[axis] *= 2;
    shape[rank] = 2;
    strides[rank++] = 1;
    return true;
  }
};

}  // namespace wg::frameworks
