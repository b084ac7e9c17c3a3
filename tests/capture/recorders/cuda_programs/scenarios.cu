// Plain CUDA programs with known launches and bytes: cuda_scenarios NAME. It exits with 77 where there is no GPU.
#include <cuda_bf16.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

constexpr int kCount = 64;

struct Operands {
  int count;
  const float* in;
  float* out;
};

__global__ void bump(float* data, float addend) { data[blockIdx.x * blockDim.x + threadIdx.x] += addend; }
__global__ void root(Operands operands) { operands.out[threadIdx.x] = sqrtf(operands.in[threadIdx.x]); }
__global__ void narrow(const float* in, __nv_bfloat16* out) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void stream(const float4* in, float4* out) {
  const size_t at = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  out[at] = in[at];
}

namespace {

float* ramp(int count = kCount) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  float* data = nullptr;
  cudaMalloc(&data, count * sizeof(float));
  cudaMemcpy(data, values.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  return data;
}

void print(const float* data) {
  std::vector<float> values(kCount);
  const cudaError_t result = cudaMemcpy(values.data(), data, kCount * sizeof(float), cudaMemcpyDeviceToHost);
  std::printf("%s %g\n", cudaGetErrorName(result), std::accumulate(values.begin(), values.end(), 0.0));
  std::fflush(stdout);
}

void bumps() {
  float* data = ramp();
  nvtxRangePushA("outer");
  bump<<<4, 16>>>(data, 1);
  nvtxRangePushA("inner");
  bump<<<4, 16>>>(data, 2);
  nvtxRangePop();
  nvtxRangePop();
  cudaDeviceSynchronize();
  print(data);
  cudaMemset(data, 0, kCount * sizeof(float));
  cudaFree(data);
}

// Three tensors carved from one allocation. The root of element 0, less 1, is NaN.
void carved() {
  float* pool = ramp(3 * kCount);
  bump<<<4, 16>>>(pool, -1);
  root<<<1, kCount>>>({kCount, pool, pool + kCount});
  narrow<<<1, kCount>>>(pool + kCount, reinterpret_cast<__nv_bfloat16*>(pool + 2 * kCount));
  print(pool);
}

void threads() {
  float* data[2] = {ramp(), ramp()};
  const auto work = [](float* own) {
    cudaStream_t lane = nullptr;
    cudaStreamCreate(&lane);
    for (int i = 0; i < 100; ++i) bump<<<4, 16, 0, lane>>>(own, 1);
    cudaStreamSynchronize(lane);
  };
  std::thread other(work, data[1]);
  work(data[0]);
  other.join();
  for (const float* own : data) print(own);
}

void graph() {
  float* data = ramp();
  cudaStream_t lane = nullptr;
  cudaGraph_t recorded = nullptr;
  cudaGraphExec_t runnable = nullptr;
  cudaStreamCreate(&lane);
  cudaStreamBeginCapture(lane, cudaStreamCaptureModeGlobal);
  for (int i = 0; i < 3; ++i) bump<<<4, 16, 0, lane>>>(data, 1);
  cudaStreamEndCapture(lane, &recorded);
  cudaGraphInstantiate(&runnable, recorded);
  for (int i = 0; i < 2; ++i) cudaGraphLaunch(runnable, lane);
  bump<<<4, 16, 0, lane>>>(data, 1);
  print(data);
}

void crash() {
  bumps();
  usleep(300'000);
  std::abort();
}

void wild_write() {
  float* data = ramp();
  bump<<<4, 16>>>(data, 1);
  root<<<1, kCount>>>({kCount, data, nullptr});
  print(data);
}

// 1 GiB is read and as much written.
void streaming() {
  constexpr size_t kBytes = size_t{1} << 30;
  float4* data[2] = {};
  for (float4*& one : data) cudaMalloc(&one, kBytes);
  cudaMemset(data[0], 0, kBytes);
  stream<<<kBytes / sizeof(float4) / 256, 256>>>(data[0], data[1]);
  bumps();
}

void subscribe() {
  using Subscribe = int(void**, void (*)(), void*);
  void* cupti = dlopen("libcupti.so.13", RTLD_NOW);
  void* handle = nullptr;
  if (cupti == nullptr) std::exit(std::fputs("there is no CUPTI 13", stderr) < 0 ? 1 : 77);
  reinterpret_cast<Subscribe*>(dlsym(cupti, "cuptiSubscribe"))(&handle, std::abort, nullptr);
}

}  // namespace

int main(int /*count*/, char** words) {
  const std::map<std::string, void (*)()> scenarios{
      {"bumps", bumps}, {"carved", carved},         {"threads", threads},     {"graph", graph},
      {"crash", crash}, {"wild_write", wild_write}, {"streaming", streaming}, {"subscriber", bumps}};
  if (words[1] == std::string("subscriber")) subscribe();
  if (const cudaError_t result = cudaFree(nullptr); result != cudaSuccess) {
    std::fprintf(stderr, "it needs an NVIDIA GPU: %s", cudaGetErrorString(result));
    return 77;
  }
  scenarios.at(words[1])();
}
