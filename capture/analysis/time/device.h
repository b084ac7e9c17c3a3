// What a capture knows of its device, and how much of one a kernel can fill.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// Each is 0 where the capture does not hold it.
struct DeviceFacts {
  // The measured ceilings.
  double bytes_per_second = 0;
  double fp32_flops_per_second = 0;
  double tensor_flops_per_second = 0;
  bool has_published_ceilings = false;  // Where none were measured, as for a trace, they are the maker's.

  int64_t multiprocessors = 0;
  // What one of them holds.
  int64_t threads = 0;
  int64_t registers = 0;
  int64_t shared_bytes = 0;
  int64_t blocks = 0;
  int64_t reserved_shared_bytes = 0;  // For each block.
};

DeviceFacts device_facts(const Reader& reader);
// Whether the passes are the spans of a trace that had no kernels.
bool has_only_spans(const Reader& reader);

// Of the tensor cores for operands of that size: TF32 has half the rate of fp16, and fp8 twice.
inline double tensor_ceiling(const DeviceFacts& device, int64_t element_bytes) {
  return device.tensor_flops_per_second * 2 / static_cast<double>(element_bytes > 0 ? element_bytes : 2);
}

// 0 where the kernel has no such property.
int64_t property_of(const Kernel& kernel, std::string_view name);
// The product of its sides.
double volume_of(const Extent& extent);

struct Occupancy {
  enum class Limit { None, Registers, SharedMemory, BlockSize };

  int64_t resident_blocks = 0;  // On one multiprocessor.
  double share = 0;             // Of its threads, from 0 to 1.
  Limit limit = Limit::None;
};

// The most that the kernel's resources allow. Needs the device's limits and the kernel's registers.
std::optional<Occupancy> occupancy_of(const DeviceFacts& device, const Kernel& kernel);

// "registers", "shared memory", "block size", or nothing.
std::string_view name_of(Occupancy::Limit limit);

}  // namespace wg::capture
