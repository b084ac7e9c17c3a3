// The values that the scenarios start from, and that the tests build their expectations from.
#pragma once

#include <numeric>
#include <vector>

namespace wg::kit {

// Floats in a block: 256 bytes, the largest alignment that a device may ask of a binding.
constexpr size_t kBlock = 64;

// `first`, `first` + 1, ...
inline std::vector<float> ramp(float first, size_t count = kBlock) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline std::vector<float> filled(float value, size_t count = kBlock) { return std::vector<float>(count, value); }

}  // namespace wg::kit
