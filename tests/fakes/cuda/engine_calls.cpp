// What else of the stand-in libcuda Warpglass's own engine looks up. It serves a replay, and no model's run.
#include <sys/mman.h>

#include <cstdlib>

#include "tests/fakes/cuda/driver.h"

// Without host kernels the engine finds no device, so `record` does not try to measure its ceilings.
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  if (std::getenv("FAKE_CUDA_KERNELS") == nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  size_t free_bytes = 0;
  return cuMemGetInfo(&free_bytes, bytes);
}

// It is an sm_90.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0;
  if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *value = 2;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* memory) {
  return TRACED(cuMemFreeHost, memory)([&] {
    std::free(memory);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return TRACED(cuStreamDestroy_v2, stream)([&] {
    delete stream;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp* /*properties*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  *bytes = size_t{2} << 20;
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle /*handle*/) { return CUDA_SUCCESS; }

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return TRACED(cuMemAddressFree, address, size)([&] {
    munmap(reinterpret_cast<void*>(address), size);  // NOLINT(performance-no-int-to-ptr)
    return CUDA_SUCCESS;
  });
}

// Under these very names, whichever versions cuda.h stands for.
#define UNSUPPORTED(name)                   \
  CUresult unsupported_##name() asm(#name); \
  CUresult unsupported_##name() { return CUDA_ERROR_NOT_SUPPORTED; }
UNSUPPORTED(cuOccupancyMaxActiveBlocksPerMultiprocessor)
UNSUPPORTED(cuStreamUpdateCaptureDependencies)
UNSUPPORTED(cuEventDestroy_v2)
UNSUPPORTED(cuEventRecordWithFlags)
UNSUPPORTED(cuEventElapsedTime)
