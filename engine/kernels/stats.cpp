#include "engine/kernels/stats.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/kernels/scalar.h"
#include "engine/kernels/source.h"

namespace wg {
namespace {

constexpr int kWorkgroupSize = 256;

}  // namespace

KernelSource stats_kernel(DType dtype, const Target& target) {
  const int bits = bits_of(dtype);
  const std::string type(computed_type(dtype));
  const std::string whole = is_float(dtype) ? "uintBitsToFloat(bits)" : type + "(bits)";
  Draft draft{
      .name = "stats",
      .template_file = "stats.kernel",
      .workgroup_size = kWorkgroupSize,
      .buffers = {{"data", "uvec4", {Role::Input}}, {"partials", "uint", {Role::Output, kNoValue, false, true}}},
      .arguments = {"count", "first_word", "workgroups"},
      .constants = {{"BITS", bits}, {"PER_QUAD", 128 / bits}},
      .words = {{"T", type},
                {"DECODE", bits < 32 ? decode(dtype, "bits") : whole},
                // On the bits, since a device may take a denormal for zero.
                {"IS_ZERO", is_float(dtype) ? "floatBitsToUint(x) << 1 == 0u" : fmt::format("x == {}(0)", type)},
                {"LOWEST", lowest_literal(dtype)},
                {"HIGHEST", highest_literal(dtype)}}};
  draft.flag("FLOAT", is_float(dtype));
  draft.flag("WIDE", bits == 64);
  return assemble(std::move(draft), target);
}

int64_t stats_workgroups(int64_t page_bytes, const Limits& limits) {
  return std::clamp<int64_t>(page_bytes / 16 / kWorkgroupSize / 4, 1, 4 * limits.busy_workgroups);
}

TensorStats add_up(std::span<const PartialStats> partials, DType dtype, int64_t count) {
  const DType computed = is_float(dtype) ? DType::F32 : (bits_of(dtype) < 32 ? DType::I32 : dtype);
  TensorStats stats;
  double min = INFINITY;
  double max = -min;
  double sum = 0;
  uint32_t hash_low = 0;
  uint32_t hash_high = 0;
  for (const PartialStats& partial : partials) {
    min = std::min(min, load_real(computed, partial.low.data(), 0));
    max = std::max(max, load_real(computed, partial.high.data(), 0));
    sum += partial.sum + partial.huge_sum * 0x1p64;
    stats.nan_count += partial.nan_count;
    stats.inf_count += partial.inf_count;
    stats.zero_count += partial.zero_count;
    hash_low += partial.hash_low;
    hash_high += partial.hash_high;
  }
  stats.hash = uint64_t{hash_high} << 32 | hash_low;
  if (const int64_t finite_count = count - stats.nan_count - stats.inf_count; finite_count > 0) {
    stats.min = min;
    stats.max = max;
    stats.mean = std::clamp(sum / static_cast<double>(finite_count), min, max);
  }
  return stats;
}

}  // namespace wg
