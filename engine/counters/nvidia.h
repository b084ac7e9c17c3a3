// Calls into the driver and CUPTI, which are opened at run time. Of the engine it uses only the loader, since the
// CUDA recorder takes it into other programs.
#pragma once

#include <cupti.h>

#include <string>

namespace wg::nvidia {

// From CUPTI for a name that starts with "cupti", else from the driver. A CUPTI that the process has loaded is
// preferred. Throws std::runtime_error, with a message for the user, as does check().
void* find_function(const char* name);

// CUPTI opens these by their file names alone, so they are first loaded from its own folder, which may be on no search
// path.
void load_profiling_libraries();

void check(CUresult result, const char* doing);
void check(CUptiResult result, const char* doing);

}  // namespace wg::nvidia

// NV(cuInit)(0). The second step spells out the versioned names that cuda.h defines.
#define NV(function) WG_NVIDIA_FUNCTION(function)
#define WG_NVIDIA_FUNCTION(function)                                                                             \
  ([] {                                                                                                          \
    static const auto nv_function = reinterpret_cast<decltype(&function)>(wg::nvidia::find_function(#function)); \
    return nv_function;                                                                                          \
  }())
