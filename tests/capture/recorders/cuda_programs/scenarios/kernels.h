// What the scenarios and their kernels share.
#pragma once

#include <cuda.h>
#include <cuda_bf16.h>

constexpr unsigned kCount = 64;

// As CuPy's CArray, with strides in bytes.
struct Array {
  float* data;
  int64_t size;
  int64_t shape[2];
  int64_t strides[2];
};

struct Operands {
  unsigned count;
  char* data[3];  // the output, the input, and one that is never used
};

constexpr const char* kBump = "_Z4bumpPff";
constexpr const char* kRoot = "_Z4root8Operands";
