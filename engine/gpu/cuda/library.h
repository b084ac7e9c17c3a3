// NVIDIA's libraries, opened at run time, and the part of the driver API that the engine calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace wg::cuda {

class Library {
 public:
  // The toolkit's lib<name>.so, as engine/nvidia/loader.h finds it. Throws if there is none.
  static Library from_toolkit(const std::string& name, const char* title);
  explicit Library(void* handle) : handle_(handle) {}

  // Converts to any function pointer. Throws if the library lacks the function.
  struct Symbol {
    void* address;
    template <typename Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };
  Symbol operator[](const char* name) const;

 private:
  void* handle_;
};

using Handle = void*;
using Address = uint64_t;
struct LaunchConfig;

// Each returns a CUresult.
struct Driver {
  // Loads and initialises the driver.
  static const Driver& get();
  // Throws a system failure that says what was being done.
  void check(int result, const char* doing) const;

  Library library;
  int (*init)(unsigned) = library["cuInit"];
  int (*error_string)(int, const char**) = library["cuGetErrorString"];
  int (*version)(int*) = library["cuDriverGetVersion"];
  int (*device_count)(int*) = library["cuDeviceGetCount"];
  int (*device_name)(char*, int, int) = library["cuDeviceGetName"];
  int (*device_memory)(size_t*, int) = library["cuDeviceTotalMem_v2"];
  int (*device_attribute)(int*, int, int) = library["cuDeviceGetAttribute"];
  int (*retain_context)(Handle*, int) = library["cuDevicePrimaryCtxRetain"];
  int (*set_context)(Handle) = library["cuCtxSetCurrent"];
  int (*allocate)(Address*, size_t) = library["cuMemAlloc_v2"];
  int (*free)(Address) = library["cuMemFree_v2"];
  int (*allocate_host)(void**, size_t) = library["cuMemAllocHost_v2"];
  int (*free_host)(void*) = library["cuMemFreeHost"];
  int (*copy_to_device)(Address, const void*, size_t, Handle) = library["cuMemcpyHtoDAsync_v2"];
  int (*copy_to_host)(void*, Address, size_t, Handle) = library["cuMemcpyDtoHAsync_v2"];
  int (*load_module)(Handle*, const void*) = library["cuModuleLoadData"];
  int (*unload_module)(Handle) = library["cuModuleUnload"];
  int (*find_function)(Handle*, Handle, const char*) = library["cuModuleGetFunction"];
  int (*function_attribute)(int*, int, Handle) = library["cuFuncGetAttribute"];
  int (*resident_blocks)(int*, Handle, int, size_t) = library["cuOccupancyMaxActiveBlocksPerMultiprocessor"];
  int (*create_stream)(Handle*, unsigned) = library["cuStreamCreate"];
  int (*destroy_stream)(Handle) = library["cuStreamDestroy_v2"];
  int (*wait)(Handle) = library["cuStreamSynchronize"];
  int (*begin_capture)(Handle, int) = library["cuStreamBeginCapture_v2"];
  int (*capture_info)(Handle, int*, uint64_t*, Handle*, const Handle**, size_t*) = library["cuStreamGetCaptureInfo_v2"];
  int (*set_dependencies)(Handle, Handle*, size_t, unsigned) = library["cuStreamUpdateCaptureDependencies"];
  int (*end_capture)(Handle, Handle*) = library["cuStreamEndCapture"];
  int (*launch)(const LaunchConfig*, Handle, void**, void**) = library["cuLaunchKernelEx"];
  int (*instantiate_graph)(Handle*, Handle, uint64_t) = library["cuGraphInstantiateWithFlags"];
  int (*launch_graph)(Handle, Handle) = library["cuGraphLaunch"];
  int (*destroy_graph)(Handle) = library["cuGraphDestroy"];
  int (*destroy_executable)(Handle) = library["cuGraphExecDestroy"];
  int (*create_event)(Handle*, unsigned) = library["cuEventCreate"];
  int (*destroy_event)(Handle) = library["cuEventDestroy_v2"];
  int (*record_event)(Handle, Handle, unsigned) = library["cuEventRecordWithFlags"];
  int (*elapsed_ms)(float*, Handle, Handle) = library["cuEventElapsedTime"];
};

}  // namespace wg::cuda
