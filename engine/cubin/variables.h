// A cubin's __constant__ and __device__ variables. It takes any bytes at all.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace wg {

struct CubinVariable {
  std::string symbol;
  uint64_t size = 0;
  std::string_view first_value;  // A part of the cubin. Empty for one that starts as zeros.
};

// Without those into which the loader writes addresses, since those differ each time that it is loaded.
std::vector<CubinVariable> cubin_variables(std::string_view cubin);

}  // namespace wg
