// Kernels that make NaNs, and that only seem to.
#include <chrono>
#include <cmath>
#include <thread>

#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

namespace wg::scenario {
namespace {

constexpr size_t kBytes = kCount * sizeof(float);

template <typename Value>
void poke(CUdeviceptr address, Value value) {
  must(NV(cuMemcpyHtoD)(address, &value, sizeof value));
}

void root(CUdeviceptr out, CUdeviceptr in, CUdeviceptr unused = 0, CUstream stream = nullptr) {
  const auto bytes = [](CUdeviceptr address) {
    return reinterpret_cast<char*>(address);
  };  // NOLINT(performance-no-int-to-ptr)
  must(launch(kernel(kRoot), {.stream = stream}, Operands{kCount, {bytes(out), bytes(in), bytes(unused)}}));
}

// Tensors are carved from one allocation. After the output lies another tensor, with a NaN that no kernel writes.
void roots_in_a_pool(float element_5) {
  const CUdeviceptr pool = ramp(3 * kCount);
  poke(pool + 5 * sizeof(float), element_5);
  poke(pool + 2 * kBytes, NAN);
  for (int turn = 0; turn < 3; ++turn) root(pool + kBytes, pool, pool + kBytes + 8);
  for (int tensor = 0; tensor < 3; ++tensor) print(pool + tensor * kBytes);
}

void steady_nan() { roots_in_a_pool(-1); }

void steady_sound() { roots_in_a_pool(1); }

void types() {
  const CUdeviceptr pool = ramp(3 * kCount);
  must(launch(kernel("countdown"), {}, pool + 2 * kBytes));
  poke(pool + 3 * sizeof(float), 3e38F);
  for (int turn = 0; turn < 2; ++turn) must(launch(kernel("narrow"), {}, pool, pool + kBytes));
  print(pool + kBytes);
}

// Both launches write 0 / 0, the second through a table.
void modes() {
  const CUdeviceptr in = ramp();
  const CUdeviceptr out = ramp();
  const CUdeviceptr table = ramp();
  poke(table, out);
  must(launch(kernel("divide"), {}, in, out, 0));
  must(launch(kernel("divide"), {}, in, table, 1));
  print(out);
}

// The second argument points just past the allocation.
void end_pointer() {
  const CUdeviceptr data = ramp();
  for (int turn = 0; turn < 2; ++turn) must(launch(kernel("fill_to"), {1, 16}, data, data + kBytes, 1e30F));
  print(data);
}

// As a compiler empties the cache while it tunes. Then a kernel reads what is left.
void refills() {
  const CUdeviceptr data = ramp(1 << 20);
  for (const float value : {1, 2, 3}) must(launch(kernel("clear"), {}, data, value));
  bump(data, 1);
  print(data);
}

// Needs sm_90.
void tensor_map() {
  const CUdeviceptr data = ramp();
  CUtensorMap map{};
  const cuuint64_t size = kCount;
  const cuuint32_t box = kCount;
  const cuuint32_t step = 1;
  const CUresult result = NV(cuTensorMapEncodeTiled)(
      &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 1, reinterpret_cast<void*>(data),  // NOLINT(performance-no-int-to-ptr)
      &size, &size, &box, &step, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) unsupported("it needs tensor maps");
  for (int turn = 0; turn < 2; ++turn) must(launch(kernel("store_tile"), {1, 1}, map, 0.0F));
  print(data);
}

// Of four reserved pages the first two are mapped, and then only the first. A pitched allocation follows.
void mapped_memory() {
  constexpr size_t kPage = size_t{2} << 20;
  start_cuda();
  const CUmemLocation device{CU_MEM_LOCATION_TYPE_DEVICE, 0};
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = device};
  const CUmemAccessDesc access{device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr data = 0;
  must(NV(cuMemAddressReserve)(&data, 4 * kPage, 0, 0, 0));
  for (const CUdeviceptr page : {data, data + kPage}) {
    CUmemGenericAllocationHandle handle = 0;
    must(NV(cuMemCreate)(&handle, kPage, &properties, 0));
    must(NV(cuMemMap)(page, kPage, 0, handle, 0));
    must(NV(cuMemSetAccess)(page, kPage, &access, 1));
    must(NV(cuMemsetD8)(page, 0, kPage));
  }
  bump(data + kBytes, 1);
  must(NV(cuCtxSynchronize)());
  must(NV(cuMemUnmap)(data + kPage, kPage));
  bump(data + kBytes, 1);
  print(data + kBytes);
  size_t pitch = 0;
  must(NV(cuMemAllocPitch)(&data, &pitch, 512, 3, 4));
  must(NV(cuMemsetD8)(data, 0, pitch * 3));
  bump(data, 1);
  print(data);
}

// Each replay lowers the numbers by 1 and takes their roots. The first turns negative in the 500th.
void late_replay() {
  const CUdeviceptr data = ramp();
  const CUdeviceptr roots = ramp();
  const CUdeviceptr copy = ramp();
  CUstream stream = new_stream();
  bump(data, 499.5F, stream);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  must(NV(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  bump(data, -1, stream);
  root(roots, data, 0, stream);
  must(NV(cuMemcpyDtoDAsync)(copy, roots, kBytes, stream));
  must(NV(cuStreamEndCapture)(stream, &graph));
  must(NV(cuGraphInstantiateWithFlags)(&executable, graph, 0));
  must(NV(cuGraphDestroy)(graph));
  for (int replay = 0; replay < 502; ++replay) must(NV(cuGraphLaunch)(executable, stream));
  must(NV(cuStreamSynchronize)(stream));
  print(copy);
}

// The third pass makes a NaN in place, which the host reads. The program then goes on for half a minute.
void goes_on() {
  const CUdeviceptr data = ramp();
  bump(data, 1);
  bump(data, -3);
  root(data, data);
  print(data);
  for (int turn = 0; turn < 3000; ++turn) {
    bump(data, 1);
    must(NV(cuCtxSynchronize)());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

// The host changes a kernel's input in pinned memory, with no call that would show it.
void pinned() {
  const CUdeviceptr out = ramp();
  void* memory = nullptr;
  must(NV(cuMemAllocHost)(&memory, kBytes));
  for (const float value : {4.0F, 9.0F}) {
    std::fill_n(static_cast<float*>(memory), kCount, value);
    root(out, reinterpret_cast<CUdeviceptr>(memory));
    must(NV(cuCtxSynchronize)());
  }
  must(NV(cuMemFreeHost)(memory));
  print(out);
}

// A fill and a copy each overwrite what a kernel has just written.
void overwritten() {
  const CUdeviceptr data = ramp();
  const CUdeviceptr other = ramp();
  bump(data, 1);
  must(NV(cuMemsetD8)(data, 0, kBytes));
  bump(data, 2);
  must(NV(cuMemcpyDtoDAsync)(data, other, kBytes, nullptr));
  bump(data, 3);
  print(data);
}

// As CuPy passes arrays: 4 rows of every other column of 16, in a pool whose other floats are NaN.
void cupy_array() {
  const CUdeviceptr pool = ramp();
  for (unsigned odd = 1; odd < kCount; odd += 2) poke(pool + odd * sizeof(float), NAN);
  const Array array{reinterpret_cast<float*>(pool), 32, {4, 8}, {64, 8}};  // NOLINT(performance-no-int-to-ptr)
  must(launch(kernel("cupy_negative__float32_float32"), {1, 32}, array));
  print(pool);
}

}  // namespace

Scenarios value_scenarios() {
  return {{"steady_nan", steady_nan},
          {"steady_sound", steady_sound},
          {"types", types},
          {"modes", modes},
          {"refills", refills},
          {"end_pointer", end_pointer},
          {"tensor_map", tensor_map},
          {"mapped_memory", mapped_memory},
          {"late_replay", late_replay},
          {"goes_on", goes_on},
          {"pinned", pinned},
          {"overwritten", overwritten},
          {"cupy_array", cupy_array}};
}

}  // namespace wg::scenario
