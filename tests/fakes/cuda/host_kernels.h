// The stand-in driver runs a kernel as a host function, which the program that loads the kernel has to provide.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace wg::fake {

// Only x is run.
struct ThreadPlace {
  unsigned block_size = 0;
  unsigned block_index = 0;
  unsigned thread_index = 0;
  unsigned grid_columns = 1;
  unsigned grid_rows = 1;
};

// What a host function throws where the kernel would fail, or never end.
struct Trap {
  CUresult error = CUDA_ERROR_LAUNCH_FAILED;
};
struct Endless {};

struct HostKernel {
  struct Parameter {
    size_t offset = 0;
    size_t size = 0;
  };
  std::vector<Parameter> parameters;
  std::function<void(const ThreadPlace&, const char* arguments)> run_thread;
  bool runs_whole_grid = false;  // in one call
};

}  // namespace wg::fake

// Null for an unknown kernel. The driver finds this function in the program with dlsym.
extern "C" const wg::fake::HostKernel* find_host_kernel(std::string_view symbol, std::string_view cubin);
// Likewise for a __constant__ or __device__ variable. Empty for an unknown one.
extern "C" void find_host_variable(std::string_view symbol, std::span<std::byte>* found);
