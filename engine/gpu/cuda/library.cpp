#include "engine/gpu/cuda/library.h"

#include <dlfcn.h>

#include "engine/base/error.h"
#include "engine/nvidia/loader.h"

namespace wg::cuda {

Library Library::from_toolkit(const std::string& name, const char* title) {
  if (void* handle = nvidia::open_toolkit_library(name)) return Library(handle);
  throw system_failure("the CUDA toolkit's {} (lib{}.so) is not installed, or CUDA_HOME does not lead to it", title,
                       name);
}

Library::Symbol Library::operator[](const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw system_failure("the installed CUDA is too old: it lacks {}", name);
  return {address};
}

const Driver& Driver::get() {
  static const Driver driver = [] {
    constexpr int kNoDevice = 100;
    void* handle = nvidia::open_driver();
    if (handle == nullptr) throw system_failure("the NVIDIA driver (libcuda.so.1) is not installed");
    const Driver loaded{Library(handle)};
    const int result = loaded.init(0);
    if (result == kNoDevice) throw system_failure("the NVIDIA driver finds no GPU");
    loaded.check(result, "starting");
    return loaded;
  }();
  return driver;
}

void Driver::check(int result, const char* doing) const {
  if (result == 0) return;
  const char* text = nullptr;
  error_string(result, &text);
  throw system_failure("CUDA failed while {}: {} ({})", doing, text == nullptr ? "unknown error" : text, result);
}

}  // namespace wg::cuda
