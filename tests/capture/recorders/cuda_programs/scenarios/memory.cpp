// Programs that take and give back device memory, from the driver and through a pool that reports as PyTorch's does.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>

#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

namespace wg::scenario {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

CUdeviceptr take_scratch(size_t size) {
  CUdeviceptr address = 0;
  must(NV(cuMemAlloc)(&address, size));
  return address;
}

void keep_for_ever(size_t size) {
  CUdeviceptr address = 0;
  must(NV(cuMemAlloc)(&address, size));
}

// Each of eight steps keeps 1 MiB, and needs 4 MiB more for a while.
void leaking_steps() {
  const CUdeviceptr data = ramp();
  for (int step = 0; step < 8; ++step) {
    nvtxRangePushA(("step " + std::to_string(step)).c_str());
    const CUdeviceptr scratch = take_scratch(4 * kMebibyte);
    keep_for_ever(kMebibyte);
    bump(data, 1);
    must(NV(cuMemFree)(scratch));
    nvtxRangePop();
  }
  print(data);
}

void ask_for_too_much() {
  CUdeviceptr address = 0;
  std::printf("%d\n", NV(cuMemAlloc)(&address, size_t{1} << 50));
}

void fatal_request() {
  leaking_steps();
  ask_for_too_much();
  std::exit(1);
}

void handled_request() {
  start_cuda();
  ask_for_too_much();
  leaking_steps();
}

// Two pieces of 2 MiB are mapped into one range, the first of them twice. A block of 3 MiB lies across both.
void pooled_blocks() {
  constexpr size_t kPiece = 2 * kMebibyte;
  dlopen(std::getenv("GUEST_LIBRARY"), RTLD_LAZY);
  void* pool = dlopen(std::getenv("POOL_LIBRARY"), RTLD_LAZY);
  const auto report_block = reinterpret_cast<void (*)(uint64_t, int64_t)>(dlsym(pool, "report_block"));
  const auto report_refusal = reinterpret_cast<void (*)(int64_t, int64_t)>(dlsym(pool, "report_refusal"));
  const auto report_count = reinterpret_cast<int (*)()>(dlsym(pool, "report_count"));
  const CUdeviceptr data = ramp();
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUdeviceptr range = 0;
  must(NV(cuMemAddressReserve)(&range, 4 * kPiece, 0, 0, 0));
  for (const CUdeviceptr piece : {range, range + kPiece}) {
    CUmemGenericAllocationHandle handle = 0;
    must(NV(cuMemCreate)(&handle, kPiece, &properties, 0));
    must(NV(cuMemMap)(piece, kPiece, 0, handle, 0));
    if (piece == range) must(NV(cuMemMap)(range + 3 * kPiece, kPiece, 0, handle, 0));
  }
  report_block(range, 3 * kMebibyte);
  report_block(range + 3 * kMebibyte, 512);
  bump(data, 1);
  report_block(range, -int64_t{3 * kMebibyte});
  must(NV(cuMemUnmap)(range, kPiece));
  report_refusal(5 * kMebibyte, kPiece);
  std::printf("%d\n", report_count());
}

// Of a pool of 10 MiB, 8 MiB were taken for a graph, and 1 MiB is in use.
void pool_beside_graph() {
  dlopen(std::getenv("GUEST_LIBRARY"), RTLD_LAZY);
  void* pool = dlopen(std::getenv("POOL_LIBRARY"), RTLD_LAZY);
  const CUdeviceptr segment = ramp(kMebibyte / 2);
  reinterpret_cast<void (*)(uint64_t, int64_t)>(dlsym(pool, "report_block"))(segment, kMebibyte);
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  must(NV(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  keep_for_ever(8 * kMebibyte);
  const CUdeviceptr given_back = take_scratch(kMebibyte);
  must(NV(cuStreamEndCapture)(stream, &graph));
  must(NV(cuMemFree)(given_back));
  reinterpret_cast<void (*)(int64_t, int64_t)>(dlsym(pool, "report_refusal"))(5 * kMebibyte, 10 * kMebibyte);
}

}  // namespace

Scenarios memory_scenarios() {
  return {{"leaking_steps", leaking_steps},
          {"fatal_request", fatal_request},
          {"handled_request", handled_request},
          {"pooled_blocks", pooled_blocks},
          {"pool_beside_graph", pool_beside_graph}};
}

}  // namespace wg::scenario
