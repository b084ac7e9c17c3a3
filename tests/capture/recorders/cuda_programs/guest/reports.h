// The two functions of libc10 to which PyTorch's CUDA allocator reports, under their real names.
#pragma once

#include <cstddef>
#include <cstdint>

namespace c10 {

struct Device {
  int8_t type = 1;
  int8_t index = 0;
};

// NOLINTBEGIN(readability-identifier-naming)
void reportMemoryUsageToProfiler(void* address, int64_t size, size_t allocated, size_t reserved, Device device);
void reportOutOfMemoryToProfiler(int64_t size, size_t allocated, size_t reserved, Device device);
// NOLINTEND(readability-identifier-naming)

}  // namespace c10
