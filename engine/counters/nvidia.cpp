#include "engine/counters/nvidia.h"

#include <dlfcn.h>

#include <filesystem>
#include <stdexcept>

#include "engine/nvidia/loader.h"

namespace wg::nvidia {
namespace {

void* cupti() {
  static void* const library = open_toolkit_library("cupti");
  if (library == nullptr)
    throw std::runtime_error("CUPTI (libcupti.so.12 or .13) is not installed, or CUDA_HOME does not lead to it");
  return library;
}

void* driver() {
  if (open_driver() == nullptr) throw std::runtime_error("the NVIDIA driver (libcuda.so.1) is not installed");
  return open_driver();
}

}  // namespace

void* find_function(const char* name) {
  const bool is_of_cupti = std::string_view(name).starts_with("cupti");
  if (void* address = dlsym(is_of_cupti ? cupti() : driver(), name)) return address;
  const std::string library = is_of_cupti ? "the loaded CUPTI" : "the NVIDIA driver";
  throw std::runtime_error(library + " is too old: it lacks " + name);
}

void load_profiling_libraries() {
  Dl_info found{};
  dladdr(find_function("cuptiGetVersion"), &found);
  for (const char* name : {"libnvperf_host.so", "libnvperf_target.so"}) {
    if (dlopen(std::filesystem::path(found.dli_fname).replace_filename(name).c_str(), RTLD_NOW) == nullptr &&
        dlopen(name, RTLD_NOW) == nullptr)
      throw std::runtime_error(std::string(name) + ", which counters and samples need, is not beside " +
                               found.dli_fname);
  }
}

void check(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  NV(cuGetErrorString)(result, &text);
  throw std::runtime_error(std::string("CUDA failed while ") + doing + ": " +
                           (text != nullptr ? text : "unknown error"));
}

void check(CUptiResult result, const char* doing) {
  if (result == CUPTI_SUCCESS) return;
  if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)
    throw std::runtime_error(
        "the driver lets only administrators read counters and take samples: run as root, or load it with "
        "NVreg_RestrictProfilingToAdminUsers=0");
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
    throw std::runtime_error("another profiler in this process holds CUPTI, which serves one at a time");
  const char* text = "an unknown error";
  NV(cuptiGetResultString)(result, &text);
  throw std::runtime_error(std::string("CUPTI failed while ") + doing + ", with " + text);
}

}  // namespace wg::nvidia
