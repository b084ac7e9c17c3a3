#include "engine/counters/nvidia.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <vector>

namespace wg::nvidia {
namespace {

void* open_cupti() {
  std::vector<std::string> names{"libcupti.so.13", "libcupti.so.12"};
  for (const std::string& name : names) {
    if (void* loaded = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) return loaded;
  }
  int driver_version = 0;
  NV(cuDriverGetVersion)(&driver_version);
  if (driver_version < 13000) names.erase(names.begin());
  const char* home = std::getenv("CUDA_HOME");
  const std::string toolkit = home != nullptr ? home : "/usr/local/cuda";
  for (const std::string& folder :
       {toolkit + "/lib64/", toolkit + "/extras/CUPTI/lib64/", toolkit + "/lib/", std::string()}) {
    for (const std::string& name : names) {
      if (void* opened = dlopen((folder + name).c_str(), RTLD_NOW)) return opened;
    }
  }
  throw std::runtime_error("CUPTI (libcupti.so.12 or .13) is not installed, or CUDA_HOME does not lead to it");
}

}  // namespace

void* find_function(const char* name) {
  const bool is_cuptis = std::string_view(name).starts_with("cupti");
  void* library = nullptr;
  if (is_cuptis) {
    static void* const cupti = open_cupti();
    library = cupti;
  } else {
    library = dlopen("libcuda.so.1", RTLD_NOW);
  }
  void* address = library == nullptr ? nullptr : dlsym(library, name);
  if (address == nullptr)
    throw std::runtime_error(std::string(is_cuptis ? "the loaded CUPTI" : "the NVIDIA driver") +
                             " is too old: it lacks " + name);
  return address;
}

void load_profiling_libraries() {
  Dl_info cupti{};
  dladdr(find_function("cuptiGetVersion"), &cupti);
  for (const char* name : {"libnvperf_host.so", "libnvperf_target.so"}) {
    if (dlopen(std::filesystem::path(cupti.dli_fname).replace_filename(name).c_str(), RTLD_NOW) == nullptr &&
        dlopen(name, RTLD_NOW) == nullptr)
      throw std::runtime_error(std::string(name) + ", which counters need, is not beside " + cupti.dli_fname);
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
        "the driver lets only administrators read counters: run as root, or load it with "
        "NVreg_RestrictProfilingToAdminUsers=0");
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
    throw std::runtime_error("another profiler in this process holds CUPTI, which serves one at a time");
  const char* text = "an unknown error";
  NV(cuptiGetResultString)(result, &text);
  throw std::runtime_error(std::string("CUPTI failed while ") + doing + ", with " + text);
}

}  // namespace wg::nvidia
