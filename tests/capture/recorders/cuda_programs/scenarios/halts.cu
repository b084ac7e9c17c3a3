// Kernels that fail or never end when their index is not 0. On the stand-in driver they throw what the GPU would do.
#include <cassert>
#include <cstdint>

#ifdef __CUDACC__
#define ON_STAND_IN(statement)

// With a limit, so that no test can leave a GPU busy for good.
__device__ void stay(int64_t duration_ns) {
  const auto now = [] {
    int64_t time_ns = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time_ns));
    return time_ns;
  };
  for (const int64_t start_ns = now(); now() - start_ns < duration_ns;) continue;
}
#else
#define ON_STAND_IN(statement) statement
static void stay(int64_t /*duration_ns*/) {}
#endif

extern "C" __global__ void linger(int64_t duration_ns) { stay(duration_ns); }

extern "C" __global__ void gather(float* table, int64_t index) {
  ON_STAND_IN(if (index != 0) throw wg::fake::Trap{CUDA_ERROR_ILLEGAL_ADDRESS});
  table[1] = table[index];
}

extern "C" __global__ void checked_gather(float* table, int64_t index) {
  ON_STAND_IN(if (index != 0) throw wg::fake::Trap{CUDA_ERROR_ASSERT});
  assert(index < 64);
  table[1] = table[index];
}

extern "C" __global__ void spin(float* table, int64_t index) {
  ON_STAND_IN(if (index != 0) throw wg::fake::Endless());
  stay(index != 0 ? 30'000'000'000 : 0);
  table[1] = table[0];
}
