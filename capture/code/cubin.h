// What a cubin's ELF tables say of its kernels.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace wg::capture {

struct CubinKernel {
  std::string symbol;
  uint32_t symbol_index = 0;
  int64_t registers = 0;
  int64_t stack_bytes = 0;
  int64_t code_bytes = 0;
};

// These take any bytes at all. The architecture is 90 for sm_90, and 0 for what is no cubin.
int cubin_architecture(std::string_view cubin);
std::vector<CubinKernel> cubin_kernels(std::string_view cubin);

}  // namespace wg::capture
