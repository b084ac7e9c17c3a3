// The ways of launching and loading kernels, and of ending.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>

#include "engine/nvidia/loader.h"
#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

namespace wg::scenario {
namespace {

void bumps() {
  const CUdeviceptr data = ramp();
  nvtxRangePushA("outer");
  bump(data, 1);
  nvtxRangePushA("inner");
  bump(data, 2);
  nvtxRangePop();
  nvtxRangePop();
  must(NV(cuCtxSynchronize)());
  print(data);
  must(NV(cuMemsetD8)(data, 0, kCount * sizeof(float)));
  must(NV(cuMemFree)(data));
}

void threads() {
  const std::array data{ramp(), ramp()};
  must(NV(cuCtxSynchronize)());
  const auto work = [](CUdeviceptr own, bool is_per_thread) {
    start_cuda();
    CUstream stream = is_per_thread ? CU_STREAM_PER_THREAD : new_stream();  // NOLINT(performance-no-int-to-ptr)
    for (int i = 0; i < 100; ++i) bump(own, 1, stream);
    must(NV(cuStreamSynchronize)(stream));
  };
  std::thread other(work, data[1], true);
  work(data[0], false);
  other.join();
  for (const CUdeviceptr own : data) print(own);
}

void two_devices() {
  bump(ramp(), 1);
  start_cuda(1);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  must(NV(cuModuleLoadData)(&module, first_image()));
  must(NV(cuModuleGetFunction)(&function, module, kBump));
  must(launch(function, {}, ramp(), 1.0F));
  must(NV(cuCtxSynchronize)());
  must(NV(cuDevicePrimaryCtxRelease)(1));
}

void graph() {
  const CUdeviceptr data = ramp();
  bump(data, 0);
  must(NV(cuCtxSynchronize)());
  CUstream stream = new_stream();
  CUgraph recorded = nullptr;
  CUgraphExec runnable = nullptr;
  must(NV(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (int i = 0; i < 3; ++i) bump(data, 1, stream);
  must(NV(cuStreamEndCapture)(stream, &recorded));
  must(NV(cuGraphInstantiateWithFlags)(&runnable, recorded, 0));
  for (int i = 0; i < 2; ++i) must(NV(cuGraphLaunch)(runnable, stream));
  bump(data, 1, stream);
  must(NV(cuStreamSynchronize)(stream));
  must(NV(cuGraphExecDestroy)(runnable));
  print(data);
}

void collective() {
  const CUdeviceptr data = ramp();
  bump(data, 1);
  must(launch(kernel("ncclDevKernel_AllReduce"), {}, data));
  print(data);
}

// One launch in clusters with packed arguments, one cooperative, and one that the driver refuses. Needs sm_90.
void attributes() {
  struct {
    CUdeviceptr data = ramp();
    float addend = 1;
  } packed;
  size_t size = sizeof packed.data + sizeof packed.addend;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  std::array<CUlaunchAttribute, 2> given{
      {{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}, {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION}}};
  given[0].value.clusterDim = {2, 1, 1};
  given[1].value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{4, 1, 1, kCount / 4, 1, 1, 1024, nullptr, given.data(), given.size()};
  if (NV(cuLaunchKernelEx)(&config, kernel(kBump), nullptr, extra) != CUDA_SUCCESS) unsupported("it needs clusters");
  void* parameters[] = {&packed.data, &packed.addend};
  must(NV(cuLaunchCooperativeKernel)(kernel(kBump), 4, 1, 1, kCount / 4, 1, 1, 0, nullptr, parameters));
  print(packed.data);
}

void refused() {
  const CUdeviceptr data = ramp();
  std::printf("%d\n", launch(kernel(kBump), {1, 2048}, data, 1.0F));
  bump(data, 1);
  print(data);
}

// As the CUDA runtime loads and launches.
void library() {
  const CUdeviceptr data = ramp();
  CUlibrary loaded = nullptr;
  CUkernel found = nullptr;
  must(NV(cuLibraryLoadData)(&loaded, first_image(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  must(NV(cuLibraryGetKernel)(&found, loaded, kBump));
  must(launch(reinterpret_cast<CUfunction>(found), {}, data, 1.0F));
  print(data);
}

void variants() {
  const std::array data{ramp(), ramp()};
  CUfunction first = kernel("variant");
  CUmodule module = nullptr;
  CUfunction second = nullptr;
  must(NV(cuModuleLoadData)(&module, second_image()));
  must(NV(cuModuleGetFunction)(&second, module, "variant"));
  for (CUfunction function : {first, second, first}) must(launch(function, {}, data[0], data[1]));
  must(NV(cuCtxSynchronize)());
  must(NV(cuModuleUnload)(module));
  print(data[1]);
}

// Two libraries have a kernel of one name, and both are loaded before either runs.
void library_variants() {
  const std::array data{ramp(), ramp()};
  std::array<CUlibrary, 2> libraries{};
  must(NV(cuLibraryLoadData)(libraries.data(), first_image(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  must(NV(cuLibraryLoadData)(&libraries[1], second_image(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  CUkernel first = nullptr;
  CUmodule module = nullptr;
  CUfunction second = nullptr;
  must(NV(cuLibraryGetKernel)(&first, libraries[0], "variant"));
  must(NV(cuLibraryGetModule)(&module, libraries[1]));
  must(NV(cuModuleGetFunction)(&second, module, "variant"));
  for (CUfunction function : {reinterpret_cast<CUfunction>(first), second, reinterpret_cast<CUfunction>(first)})
    must(launch(function, {}, data[0], data[1]));
  print(data[1]);
}

// Another thread launches all the while that this one bumps.
void busy_neighbour() {
  const std::array data{ramp(), ramp()};
  CUfunction function = kernel("countdown");
  std::atomic<bool> is_over = false;
  std::thread other([&] {
    start_cuda();
    for (CUstream stream = new_stream(); !is_over; usleep(200)) must(launch(function, {.stream = stream}, data[1]));
  });
  for (int i = 0; i < 5; ++i) bump(data[0], 1);
  is_over = true;
  other.join();
  must(NV(cuCtxSynchronize)());
  print(data[0]);
}

// Pointers in a struct, and just past a tensor.
void pointers() {
  const CUdeviceptr data = ramp(2 * kCount);
  const CUdeviceptr second = data + kCount * sizeof(float);
  Operands operands{kCount};
  std::memcpy(operands.data, std::array{second, data}.data(), 2 * sizeof data);
  must(launch(kernel(kRoot), {}, operands));
  must(launch(kernel("fill_to"), {}, data, second + kCount * sizeof(float), 3.0F));
  print(second);
}

// The kernel finds its output's address in device memory.
void table() {
  const std::array data{ramp(), ramp(), ramp()};
  must(NV(cuMemcpyHtoD)(data[2], &data[1], sizeof data[1]));
  must(launch(kernel("divide"), {}, data[0], data[2], 1));
  must(NV(cuCtxSynchronize)());
}

void crash() {
  bumps();
  usleep(500'000);
  std::abort();
}

void failing_kernel() {
  const CUdeviceptr data = ramp();
  bump(data, 1);
  must(NV(cuCtxSynchronize)());
  launch(kernel("fail"), {});
  std::puts(NV(cuCtxSynchronize)() == CUDA_SUCCESS ? "ran" : "failed");
}

void subscriber() {
  if (nvidia::open_driver() == nullptr) unsupported("it needs an NVIDIA GPU");
  CUpti_SubscriberHandle handle = nullptr;
  NV(cuptiSubscribe)
  (
      &handle, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
  bumps();
}

// 1 GiB is read and as much written.
void streaming() {
  constexpr size_t kBytes = size_t{1} << 30;
  CUfunction function = kernel("stream");
  std::array<CUdeviceptr, 2> data{};
  for (CUdeviceptr& one : data) must(NV(cuMemAlloc)(&one, kBytes));
  must(NV(cuMemsetD8)(data[0], 0, kBytes));
  must(launch(function, {kBytes / sizeof(float4) / 256, 256}, data[0], data[1]));
  bumps();
}

// Each launch differs in its argument, its range's name, and its grid. Prints the process's peak memory in KiB.
void many_launches() {
  const CUdeviceptr data = ramp();
  CUfunction function = kernel(kBump);
  const int count = std::atoi(std::getenv("LAUNCH_COUNT"));
  for (int step = 0; step < count; ++step) {
    nvtxRangePushA(("step " + std::to_string(step)).c_str());
    auto addend = static_cast<float>(step);
    const void* parameters[] = {&data, &addend};
    must(NV(cuLaunchKernel)(function, 1, 1 + step % 1000, 1 + step / 1000, 1, 1, 1, 0, nullptr,
                            const_cast<void**>(parameters), nullptr));
    nvtxRangePop();
  }
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> word) std::puts(word.c_str());
  }
}

void which_cupti() {
  Dl_info found{};
  dladdr(nvidia::find_function("cuptiGetVersion"), &found);
  std::puts(found.dli_fname);
}

}  // namespace

Scenarios launch_scenarios() {
  return {{"bumps", bumps},
          {"threads", threads},
          {"two_devices", two_devices},
          {"graph", graph},
          {"collective", collective},
          {"attributes", attributes},
          {"refused", refused},
          {"library", library},
          {"variants", variants},
          {"library_variants", library_variants},
          {"busy_neighbour", busy_neighbour},
          {"pointers", pointers},
          {"table", table},
          {"crash", crash},
          {"failing_kernel", failing_kernel},
          {"subscriber", subscriber},
          {"streaming", streaming},
          {"many_launches", many_launches},
          {"which_cupti", which_cupti}};
}

}  // namespace wg::scenario
