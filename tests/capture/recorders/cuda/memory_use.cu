// Kernels whose loads and stores memory_use_test.cpp knows. Each takes three pointers and a number.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>
#include <cstdio>

#define KERNEL extern "C" __global__ void

__device__ float variable[64];

KERNEL scatter(const long* index, const float* in, __half* out, int count) {
  for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += blockDim.x * gridDim.x) {
    assert(index[i] >= 0);
    out[index[i]] = in[i] / in[i + 1];
  }
}

KERNEL types(double* wide, __nv_bfloat162* pairs, unsigned* bits, int count) {
  const float x = threadIdx.x + count;
  wide[threadIdx.x] = wide[threadIdx.x] * x;
  pairs[threadIdx.x] = __floats2bfloat162_rn(x, x * x);
  bits[threadIdx.x] = __float_as_uint(x * x);
}

KERNEL float_bits(unsigned* quotients, unsigned* halves, int* exponents, int count) {
  const float x = threadIdx.x + count;
  quotients[threadIdx.x] = __float_as_uint(x / (x - 8));
  halves[threadIdx.x] = __half_as_ushort(__float2half(x * 300)) | 0x3c000000U;
  exponents[threadIdx.x] = (__float_as_int(x * x) >> 23) - 127;
}

KERNEL with_indices(const float* in, float* squares, int* indices, int count) {
  __shared__ float staged[64];
  __shared__ int places[64];
  staged[threadIdx.x] = in[threadIdx.x] * in[threadIdx.x];
  places[threadIdx.x] = threadIdx.x * count;
  __syncthreads();
  squares[threadIdx.x] = staged[63 - threadIdx.x];
  indices[threadIdx.x] = places[63 - threadIdx.x];
}

KERNEL copy(const int4* in, int4* out, bool* flags, int count) {
  out[threadIdx.x] = in[threadIdx.x];
  flags[threadIdx.x] = static_cast<int>(threadIdx.x) < count;
}

KERNEL atomics(const float* in, float* sum, int* tally, int count) {
  __shared__ float staged[64];
  staged[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  atomicAdd(sum + threadIdx.x, staged[63 - threadIdx.x]);
  atomicAdd(tally + threadIdx.x, count);
}

KERNEL by_mode(float* first, float* second, float** table, int mode) {
  float* chosen = first;
  if (mode == 1) chosen = second;
  if (mode > 1) chosen = table[threadIdx.x];
  chosen[threadIdx.x] = threadIdx.x;
}

KERNEL by_data(float* first, float* second, const int* choice, int /*unused*/) {
  (choice[threadIdx.x] > 0 ? first : second)[threadIdx.x] = threadIdx.x;
}

// The array lies in local memory.
KERNEL by_local_array(float* first, float* second, const int* choice, int count) {
  float* outputs[16];
#pragma unroll 1
  for (int i = 0; i < count; ++i) outputs[i] = choice[i] > 0 ? first : second;
  outputs[threadIdx.x][0] = threadIdx.x;
}

struct Tensors {
  const float* in;
  float* outputs[2];
};

KERNEL by_index(const __grid_constant__ Tensors tensors, int /*unused*/) {
  tensors.outputs[blockIdx.x][threadIdx.x] = tensors.in[threadIdx.x] + 1;
}

// The compiler makes a jump table of this.
KERNEL by_switch(const int* choice, float* first, float* second, int /*unused*/) {
  const float x = threadIdx.x;
  switch (choice[threadIdx.x]) {
    case 0: first[0] = rsqrtf(x); break;
    case 1: first[1] = x / 3; break;
    case 2: first[2] = logf(x); break;
    case 3: first[3] = expf(x); break;
    case 4: atomicAdd(second, x); break;
    case 5: first[5] = sqrtf(x); break;
    case 6: first[6] = tanhf(x); break;
    default: break;
  }
}

KERNEL to_variable(const float* in, float* /*unused*/, float* /*unused*/, int /*unused*/) {
  variable[threadIdx.x] = in[threadIdx.x];
}

KERNEL prints(const float* in, float* out, float* /*unused*/, int /*unused*/) {
  printf("%f", in[threadIdx.x]);
  out[threadIdx.x] = threadIdx.x;
}

KERNEL polls(const volatile int* flag, const float* in, float* out, int /*unused*/) {
  while (*flag == 0) {
  }
  out[threadIdx.x] += in[threadIdx.x];
}

KERNEL allocates(float** out, float* /*unused*/, float* /*unused*/, int count) {
  *out = static_cast<float*>(malloc(count));
}
