// What a cubin's ELF tables say of its kernels. Every function here takes any bytes at all.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wg {

// 90 for sm_90, and 0 for what is no cubin.
int cubin_architecture(std::string_view cubin);

struct CubinKernel {
  std::string symbol;
  uint32_t symbol_index = 0;
  int64_t registers = 0;
  int64_t stack_bytes = 0;
  int64_t code_bytes = 0;
};
std::vector<CubinKernel> cubin_kernels(std::string_view cubin);

// A cubin with line information, as Triton compiles it, holds its PTX. Empty for any other.
std::string cubin_ptx(std::string_view cubin);

struct MachineCode {
  int architecture = 0;
  std::string_view instructions;                           // a part of the cubin
  int64_t parameter_base = 0;                              // where the arguments start in constant bank 0
  std::vector<std::string> external_functions;             // that it calls, such as vprintf
  std::map<uint32_t, std::vector<uint32_t>> jump_targets;  // by the offset of each indirect branch
};
// Nothing if the cubin has no such kernel.
std::optional<MachineCode> cubin_machine_code(std::string_view cubin, std::string_view symbol);

}  // namespace wg
