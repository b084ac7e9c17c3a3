// The stand-in libcuda's device memory, which is the host's.
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "tests/fakes/cuda/objects.h"

using namespace wg::fake;

namespace {

constexpr size_t kAlignment = 512;

void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

std::mutex sizes_mutex;
auto& allocation_sizes = *new std::map<CUdeviceptr, size_t>;

// A gap follows each allocation.
CUresult allocate(CUdeviceptr* address, size_t size) {
  *address = reinterpret_cast<CUdeviceptr>(std::aligned_alloc(kAlignment, (size / kAlignment + 1) * kAlignment));
  if (*address == 0) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::scoped_lock lock(sizes_mutex);
  allocation_sizes[*address] = size;
  return CUDA_SUCCESS;
}

CUresult copy(void* to, const void* from, size_t size, CUstream stream, uint8_t kind) {
  if (resolve(stream)->is_stuck) return wait_unless(false);
  // With FAKE_CUDA_LINK_DOWN, a copy within the device never ends.
  const bool hangs = kind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOD && std::getenv("FAKE_CUDA_LINK_DOWN") != nullptr;
  const uint64_t start_ns = hangs ? 0 : now_ns();
  hangs ? hold_up(stream) : static_cast<void>(std::memcpy(to, from, size));
  report_activity(CUpti_ActivityMemcpy5{.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = kind, .bytes = size}, stream,
                  start_ns);
  return CUDA_SUCCESS;
}

CUresult protect(CUdeviceptr address, size_t size, int protection) {
  return mprotect(host(address), size, protection) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return TRACED(cuMemAlloc_v2, address, size)([&] { return allocate(address, size); });
}

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height, unsigned element_size) {
  return TRACED(cuMemAllocPitch_v2, address, pitch, width, height, element_size)([&] {
    *pitch = (width + kAlignment - 1) / kAlignment * kAlignment;
    return allocate(address, *pitch * height);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return TRACED(cuMemFree_v2, address)([&] {
    const std::scoped_lock lock(sizes_mutex);
    allocation_sizes.erase(address);
    std::free(host(address));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* size, CUdeviceptr address) {
  const std::scoped_lock lock(sizes_mutex);
  auto found = allocation_sizes.upper_bound(address);
  if (found == allocation_sizes.begin()) return CUDA_ERROR_NOT_FOUND;
  std::tie(*start, *size) = *--found;
  return address - *start < *size ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  CUdeviceptr start = 0;
  size_t size = 0;
  if (cuMemGetAddressRange(&start, &size, address) != CUDA_SUCCESS) return CUDA_ERROR_INVALID_VALUE;
  if (attribute != CU_POINTER_ATTRIBUTE_RANGE_START_ADDR && attribute != CU_POINTER_ATTRIBUTE_RANGE_SIZE)
    return CUDA_ERROR_NOT_SUPPORTED;
  *static_cast<uint64_t*>(value) = attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE ? size : start;
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void** memory, size_t size) {
  return TRACED(cuMemAllocHost_v2, memory, size)([&] {
    *memory = std::malloc(size);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostRegister(void* memory, size_t size, unsigned flags) {
  return TRACED(cuMemHostRegister_v2, memory, size, flags)([] { return CUDA_SUCCESS; });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned /*flags*/) {
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  const char* given = std::getenv("FAKE_CUDA_FREE_BYTES");
  *total_bytes = size_t{1} << 30;
  *free_bytes = given != nullptr ? std::atoi(given) : *total_bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr wanted,
                             unsigned long long flags) {
  return TRACED(cuMemAddressReserve, address, size, alignment, wanted, flags)([&] {
    void* hint = std::getenv("FAKE_CUDA_ADDRESSES_TAKEN") == nullptr ? host(wanted) : nullptr;
    *address = reinterpret_cast<CUdeviceptr>(mmap(hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  static std::atomic<CUmemGenericAllocationHandle> count = 0;
  return TRACED(cuMemCreate, handle, size, properties, flags)([&] {
    *handle = ++count;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return TRACED(cuMemMap, address, size, offset, handle, flags)([] { return CUDA_SUCCESS; });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* /*access*/, size_t /*count*/) {
  return protect(address, size, PROT_READ | PROT_WRITE);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return TRACED(cuMemUnmap, address, size)([&] { return protect(address, size, PROT_NONE); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return TRACED(cuMemcpyHtoDAsync_v2, to, from, size,
                stream)([&] { return copy(host(to), from, size, stream, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return TRACED(cuMemcpyDtoHAsync_v2, to, from, size,
                stream)([&] { return copy(to, host(from), size, stream, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return TRACED(cuMemcpyDtoDAsync_v2, to, from, size, stream)([&] {
    CUgraph capture = resolve(stream)->capture;
    if (capture == nullptr) return copy(host(to), host(from), size, stream, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD);
    const CUDA_MEMCPY3D moved{.srcDevice = from, .dstDevice = to, .WidthInBytes = size, .Height = 1, .Depth = 1};
    add_node(capture, {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .copy = moved});
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return TRACED(cuMemcpyHtoD_v2, to, from,
                size)([&] { return copy(host(to), from, size, nullptr, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return TRACED(cuMemcpyDtoH_v2, to, from, size)([&] {
    std::memmove(to, host(from), size);
    const CUpti_ActivityMemcpy5 record{.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                       .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                                       .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                                       .bytes = size};
    report_activity(record, nullptr, now_ns());
    return CUDA_SUCCESS;
  });
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t size) {
  return TRACED(cuMemsetD8_v2, address, value, size)([&] {
    const uint64_t start_ns = now_ns();
    std::memset(host(address), value, size);
    report_activity(CUpti_ActivityMemset4{.kind = CUPTI_ACTIVITY_KIND_MEMSET, .bytes = size}, nullptr, start_ns);
    return CUDA_SUCCESS;
  });
}

// Only the fields that the recorder reads are where the real driver has them.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return TRACED(cuTensorMapEncodeTiled, map, type, rank, address, sizes, strides, box, steps, interleave, swizzle,
                promotion, fill)([&] {
    if (type != CU_TENSOR_MAP_DATA_TYPE_FLOAT32) return CUDA_ERROR_NOT_SUPPORTED;
    *map = {{reinterpret_cast<uint64_t>(address), 7 << 7}};
    return CUDA_SUCCESS;
  });
}
