// How a kernel of the engine's asks for the tensor maps that follow its pointers among its parameters.
//
// Its module holds a variable with one shape for each map, so that the code alone says how to launch it: from a model,
// from a capture, after an edit, or in the emulator.
#pragma once

#include <array>
#include <cstdint>

namespace wg {

constexpr const char* kTensorMapsSymbol = "tensor_maps";
// Another variable: how many neighbouring workgroups run best as a cluster. Each is also right alone.
constexpr const char* kClusterSizeSymbol = "cluster_size";

// Axis 0 is contiguous. A box has rows of 128 bytes, which are swizzled, and zeros where it leaves the tensor.
struct TensorMapShape {
  static constexpr uint64_t kMostAxes = 5;
  using Axes = std::array<uint64_t, kMostAxes>;

  uint64_t slot = 0;
  uint64_t offset_bytes = 0;
  uint64_t element_bytes = 0;  // 2 or 4
  uint64_t axes = 0;
  Axes sizes{};
  Axes stride_bytes{};
  Axes box{};

  bool is_valid(uint64_t slots) const {
    return slot < slots && axes >= 1 && axes <= kMostAxes && (element_bytes == 2 || element_bytes == 4);
  }
};

}  // namespace wg
