// The recorder's own kernels for the stand-in libcuda: their source, compiled for the host, with one thread to a block.
#include <cuda_fp16.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "tests/fakes/cuda/objects.h"

// NOLINTBEGIN: these are CUDA's names.
#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
#undef __noinline__
#define __noinline__
#define __shared__ static thread_local
#define __grid_constant__
#define __launch_bounds__(...)
static constexpr uint3 threadIdx{0, 0, 0};
static constexpr uint3 blockDim{1, 1, 1};
static thread_local uint3 blockIdx, gridDim;
static void __syncthreads() {}
static void __syncwarp() {}
static uint64_t __umul64hi(uint64_t one, uint64_t other) { return static_cast<unsigned __int128>(one) * other >> 64; }
static void __threadfence() {}
static void __threadfence_system() {}
static uint4 __ldg(const uint4* address) { return *address; }
static float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
static double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
static long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }
template <typename Word>
static Word atomicExch(Word* word, Word value) {
  return std::exchange(*word, value);
}
template <typename Word>
static Word atomicAdd(Word* word, Word value) {
  return atomicExch(word, *word + value);
}
template <typename Word>
static Word atomicMin(Word* word, Word value) {
  return atomicExch(word, std::min(*word, value));
}
template <typename Word>
static Word atomicMax(Word* word, Word value) {
  return atomicExch(word, std::max(*word, value));
}
template <typename Word>
static Word atomicCAS(Word* word, Word expected, Word value) {
  return atomicExch(word, *word == expected ? value : *word);
}
#include "capture/recorders/cuda/values/kernels.cu"
// NOLINTEND

namespace wg::fake {
namespace {

template <typename Parameters>
HostKernel whole_grid(void (*kernel)(Parameters)) {
  const auto run = [kernel](const ThreadPlace& place, const char* bytes) {
    Parameters given;
    std::memcpy(&given, bytes, sizeof given);
    gridDim = {place.grid_columns, place.grid_rows, 1};
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) kernel(given);
    }
  };
  return {{{0, sizeof(Parameters)}}, run, true};
}

}  // namespace

const HostKernel* find_recorder_kernel(std::string_view symbol) {
  using namespace cuda_recorder;
  // Never destroyed, since they run while the program exits.
  if (symbol == "warpglass_measure") return new HostKernel(whole_grid(warpglass_measure));
  if (symbol == "warpglass_copy") return new HostKernel(whole_grid(warpglass_copy));
  if (symbol == "warpglass_rescue") return new HostKernel(whole_grid(warpglass_rescue));
  return symbol == "warpglass_set" ? new HostKernel(whole_grid(warpglass_set)) : nullptr;
}

}  // namespace wg::fake
