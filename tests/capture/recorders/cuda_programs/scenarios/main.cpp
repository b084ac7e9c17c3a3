#include <array>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

asm(".pushsection .rodata\n"
    ".balign 16\n first_fat_binary: .incbin \"" WG_FAT_BINARIES
    "/first.fatbin\"\n"
    ".balign 16\n second_fat_binary: .incbin \"" WG_FAT_BINARIES
    "/second.fatbin\"\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char first_fat_binary[], second_fat_binary[];

namespace wg::scenario {

const void* first_image() { return first_fat_binary; }
const void* second_image() { return second_fat_binary; }

void unsupported(const std::string& reason) {
  std::fputs(reason.c_str(), stderr);
  std::exit(77);
}

void must(CUresult result) { nvidia::check(result, "running the scenario"); }

void start_cuda(int device) {
  int count = 0;
  try {
    must(NV(cuInit)(0));
    must(NV(cuDeviceGetCount)(&count));
  } catch (const std::runtime_error& error) {
    unsupported(std::string("it needs an NVIDIA GPU: ") + error.what());
  }
  if (device >= count) unsupported("it needs two GPUs");
  CUcontext context = nullptr;
  must(NV(cuDevicePrimaryCtxRetain)(&context, device));
  must(NV(cuCtxSetCurrent)(context));
}

namespace {

void ensure_context() {
  thread_local bool has_context = false;
  if (!has_context) start_cuda();
  has_context = true;
}

}  // namespace

CUfunction kernel(const char* symbol) {
  ensure_context();
  static CUmodule module = [] {
    CUmodule loaded = nullptr;
    must(NV(cuModuleLoadData)(&loaded, first_image()));
    return loaded;
  }();
  CUfunction function = nullptr;
  must(NV(cuModuleGetFunction)(&function, module, symbol));
  return function;
}

CUdeviceptr ramp(unsigned count) {
  ensure_context();
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  CUdeviceptr data = 0;
  must(NV(cuMemAlloc)(&data, count * sizeof(float)));
  must(NV(cuMemcpyHtoD)(data, values.data(), count * sizeof(float)));
  return data;
}

void print(CUdeviceptr data) {
  std::array<uint32_t, kCount> words{};
  const CUresult result = NV(cuMemcpyDtoH)(words.data(), data, sizeof words);
  uint32_t hash = 0;
  for (const uint32_t word : words) hash = hash * 31 + word;
  std::printf("%d %08x\n", result, hash);
  std::fflush(stdout);
}

CUgraphNode only_node(CUgraph graph) {
  CUgraphNode node = nullptr;
  size_t count = 1;
  must(NV(cuGraphGetNodes)(graph, &node, &count));
  return node;
}

CUstream new_stream() {
  CUstream stream = nullptr;
  must(NV(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

void bump(CUdeviceptr data, float addend, CUstream stream) {
  static CUfunction function = kernel(kBump);
  must(launch(function, {4, kCount / 4, stream}, data, addend));
}

}  // namespace wg::scenario

int main(int /*count*/, char** words) {
  using namespace wg::scenario;
  Scenarios scenarios = launch_scenarios();
  scenarios.merge(graph_scenarios());
  scenarios.merge(halt_scenarios());
  scenarios.merge(memory_scenarios());
  scenarios.merge(origin_scenarios());
  scenarios.merge(part_scenarios());
  scenarios.merge(range_scenarios());
  scenarios.merge(rank_scenarios());
  scenarios.merge(sampling_scenarios());
  scenarios.merge(value_scenarios());
  scenarios.at(words[1])();
}
