// Kernels whose loads and stores memory_use_test.cpp knows. Each takes three pointers and a number.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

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

__device__ unsigned rounded_by_hand(float x) {
  const unsigned bits = __float_as_uint(x);
  return (bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 64 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

KERNEL bf16_by_hand(unsigned short* cut, unsigned short* rounded, unsigned* pairs, int count) {
  const float x = threadIdx.x + count;
  cut[threadIdx.x] = __float_as_uint(x * x) >> 16;
  rounded[threadIdx.x] = rounded_by_hand(x * 3);
  pairs[threadIdx.x] = rounded_by_hand(x * 5) | rounded_by_hand(x * 7) << 16;
}

KERNEL fp8_bytes(unsigned char* e4m3, unsigned short* e5m2, unsigned char* by_hand, int count) {
  const float x = threadIdx.x + count;
  e4m3[threadIdx.x] = __nv_cvt_float_to_fp8(x * x, __NV_SATFINITE, __NV_E4M3);
  e5m2[threadIdx.x] = __nv_cvt_float2_to_fp8x2({x * 3, x * 5}, __NV_SATFINITE, __NV_E5M2);
  const unsigned bits = __float_as_uint(x * 7);
  const int exponent = min(max(static_cast<int>(bits >> 23 & 0xff) - 120, 0), 15);
  by_hand[threadIdx.x] = (bits >> 24 & 0x80) | exponent << 3 | (bits >> 20 & 7);
}

// Rounding by a large addend, a key to sort by, and a scale's exponent.
KERNEL integers_from_bits(signed char* codes, unsigned* keys, unsigned char* exponents, int count) {
  const float x = threadIdx.x + count;
  codes[threadIdx.x] = __float_as_int(x * 0.3F + 12582912.0F) - 0x4b400000;
  const int bits = __float_as_int(x - 99);
  keys[threadIdx.x] = bits ^ (bits >> 31 | 0x80000000);
  const unsigned scale = __float_as_uint(x * 3);
  exponents[threadIdx.x] = (scale >> 23 & 0xff) + ((scale & 0x7fffff) != 0);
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

KERNEL to_table_and_variable(const float* in, float** table, float* /*unused*/, int /*unused*/) {
  table[threadIdx.x][0] = variable[threadIdx.x] = in[threadIdx.x];
}

KERNEL makes_tensor_map(uint4* map, float* out, const float* /*unused*/, int /*unused*/) {
#if __CUDA_ARCH__ == 900
  __shared__ alignas(128) uint4 staged[8];
  __shared__ alignas(128) float tile[64];
  if (threadIdx.x == 0) *reinterpret_cast<float**>(staged) = out;
  tile[threadIdx.x] = threadIdx.x * 0.5F;
  __syncthreads();
  map[threadIdx.x % 8] = staged[threadIdx.x % 8];
  asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%1}], [%2];" ::"l"(map), "r"(0),
               "r"(static_cast<unsigned>(__cvta_generic_to_shared(tile)))
               : "memory");
#endif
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
