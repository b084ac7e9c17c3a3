// A CUDA program with no framework. Its second kernel takes the root of a negative number in the fourth turn.
#include <cstdio>
#include <vector>

constexpr int kCount = 4096;
constexpr int kBlock = 256;

__global__ void lower(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] -= 1.0F; }

__global__ void root(const float* x, float* y) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = sqrtf(x[i]);
}

__global__ void add_up(const float* y, float* sum) { atomicAdd(sum, y[blockIdx.x * blockDim.x + threadIdx.x]); }

int main() {
  std::vector<float> start(kCount, 100.0F);
  start[1234] = 3.5F;
  float* x = nullptr;
  float* y = nullptr;
  float* sum = nullptr;
  cudaMalloc(&x, kCount * sizeof(float));
  cudaMalloc(&y, kCount * sizeof(float));
  cudaMalloc(&sum, sizeof(float));
  cudaMemcpy(x, start.data(), kCount * sizeof(float), cudaMemcpyHostToDevice);
  for (int turn = 0; turn < 5; ++turn) {
    cudaMemset(sum, 0, sizeof(float));
    lower<<<kCount / kBlock, kBlock>>>(x);
    root<<<kCount / kBlock, kBlock>>>(x, y);  // FAULT plain
    add_up<<<kCount / kBlock, kBlock>>>(y, sum);
    float result = 0;
    if (cudaMemcpy(&result, sum, sizeof(float), cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
    std::printf("%g\n", result);
  }
}
