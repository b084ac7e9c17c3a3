// The kernel that computes a tensor's statistics where the tensor lies, and the adding up of its partial results.
#pragma once

#include <array>

#include "engine/kernels/kernel.h"
#include "engine/tensor/stats.h"

namespace wg {

// What one workgroup writes.
struct WorkgroupStats {
  std::array<std::byte, 8> low, high;      // in the type that the elements are computed in
  std::array<std::byte, 8> sum, huge_sum;  // f64 for a tensor of f64, and otherwise f32
  uint32_t nan_count, inf_count, zero_count, hash_low, hash_high, unused;
};

// Its slots are one page of the tensor, rounded up to 16 bytes, and the partials. Its arguments are the page's element
// count, the number of 32-bit words before the page, and the number of workgroups.
KernelSource stats_kernel(DType dtype, const Target& target);
int64_t stats_workgroups(int64_t page_bytes, const Limits& limits);

// The same for a tensor that memory holds as Stored::moved says, with the hash of the model's order. The first slot is
// all of its pages, rounded up to 4 bytes, and two more arguments are the `length` and the `inner` of its rows.
KernelSource moved_stats_kernel(DType dtype, int64_t pages, const Target& target);
int64_t moved_stats_workgroups(DType dtype, const Rows& moved, const Limits& limits);

TensorStats add_up(std::span<const WorkgroupStats> partials, DType dtype, int64_t count);

}  // namespace wg
