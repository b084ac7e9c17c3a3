// The scenarios' kernels. nvcc compiles this file for the GPU, and host_kernels.cpp includes it for the stand-in
// driver.
#include "tests/capture/recorders/cuda_programs/scenarios/kernels.h"

#include "tests/capture/recorders/cuda_programs/scenarios/halts.cu"

__global__ void bump(float* data, float addend) { data[blockIdx.x * blockDim.x + threadIdx.x] += addend; }

// As PyTorch's kernels do, this takes its tensors in a struct, with no types.
__global__ void root(Operands operands) {
  const auto* in = reinterpret_cast<const float*>(operands.data[1]);
  if (threadIdx.x < operands.count) reinterpret_cast<float*>(operands.data[0])[threadIdx.x] = sqrtf(in[threadIdx.x]);
}

// As Triton's, the next ones have names that tell nothing.
extern "C" __global__ void narrow(const float* in, __nv_bfloat16* out) {
  out[threadIdx.x] = __float2bfloat16(in[threadIdx.x] * 2);
}

extern "C" __global__ void countdown(int* out) { out[threadIdx.x] = static_cast<int>(0x7fffffff - threadIdx.x); }

// As cuBLAS's kernels do, this writes either its argument or a tensor that a table in memory names.
extern "C" __global__ void divide(const float* in, float* out, int is_table) {
  float* chosen = is_table != 0 ? *reinterpret_cast<float**>(out) : out;
  chosen[threadIdx.x] = in[threadIdx.x] / in[threadIdx.x];
}

extern "C" __global__ void fill_to(float* begin, const float* end, float value) {
  for (float* at = begin + threadIdx.x; at < end; at += blockDim.x) *at = value * value;
}

extern "C" __global__ void clear(float* data, float value) { data[threadIdx.x] = value; }

// Two modules have a kernel of this name.
#ifndef WG_SECOND_VARIANT
extern "C" __global__ void variant(float* first, float* second) { second[threadIdx.x] = first[threadIdx.x] + 1; }
#else
extern "C" __global__ void variant(float* first, float* second) { first[threadIdx.x] = second[threadIdx.x] + 2; }
extern "C" __global__ void only_in_second_variant() {}
#endif

// One thread has the tensor memory accelerator store 64 floats, the first of them 0 / 0.
extern "C" __global__ void store_tile(const __grid_constant__ CUtensorMap map, float zero) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(128) float tile[kCount];
  for (unsigned i = 0; i < kCount; ++i) tile[i] = (zero + i) / (zero + i);
  asm volatile("fence.proxy.async;" ::: "memory");
  asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%1}], [%2];" ::"l"(&map), "r"(0),
               "r"(static_cast<unsigned>(__cvta_generic_to_shared(tile)))
               : "memory");
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
#else
  auto* out = reinterpret_cast<float*>(map.opaque[0]);
  for (unsigned i = 0; i < kCount; ++i) out[i] = (zero + i) / (zero + i);
#endif
}

extern "C" __global__ void cupy_negative__float32_float32(Array array) {
  const int64_t offset =
      threadIdx.x / array.shape[1] * array.strides[0] + threadIdx.x % array.shape[1] * array.strides[1];
  float& element = array.data[offset / sizeof(float)];
  element = -element;
}

extern "C" __global__ void fail() { __trap(); }

extern "C" __global__ void ncclDevKernel_AllReduce(float* data) { data[threadIdx.x] *= 2; }

extern "C" __global__ void stream(const float4* in, float4* out) {
  const size_t at = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  out[at] = in[at];
}
