#include "engine/kernels/stats.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/kernels/scalar.h"
#include "engine/kernels/source.h"

namespace wg {
namespace {

constexpr int kWorkgroupSize = 256;

Draft stats_draft(DType dtype) {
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
  return draft;
}

}  // namespace

KernelSource stats_kernel(DType dtype, const Target& target) { return assemble(stats_draft(dtype), target); }

KernelSource moved_stats_kernel(DType dtype, int64_t pages, const Target& target) {
  Draft draft = stats_draft(dtype);
  draft.flag("MOVED", true);
  draft.arguments.insert(draft.arguments.end(), {"rows", "inner"});
  const bool is_wide = bits_of(dtype) == 64;
  Draft::Buffer& data = draft.buffers.front();
  data.entry_type = is_wide ? "uint64_t" : "uint";
  data.slot.pages = pages;
  const int64_t page_entries = target.limits.page_bytes / (is_wide ? 8 : 4);
  const auto on_page = [&](int64_t page) { return fmt::format("data[{}].page[i % {}u]", page, page_entries); };
  draft.functions = fmt::format("FN {} entry(uint i) {{\n", data.entry_type);
  for (int64_t page = 1; page < pages; ++page)
    draft.functions += fmt::format("  if (i / {}u == {}u) return {};\n", page_entries, page, on_page(page));
  draft.functions += fmt::format("  return {};\n}}\n\n", pages == 1 ? "data[i]" : on_page(0));
  return assemble(std::move(draft), target);
}

int64_t stats_workgroups(int64_t page_bytes, const Limits& limits) {
  return std::clamp<int64_t>(page_bytes / 16 / kWorkgroupSize / 4, 1, 4 * limits.busy_workgroups);
}

int64_t moved_stats_workgroups(DType dtype, const Rows& moved, const Limits& limits) {
  // One launch takes in every page, and must stay within lavapipe's limit on loops.
  constexpr int64_t kMostQuadsPerLane = 512;
  const int64_t quads = moved.outer * moved.length * divide_up(moved.inner, 128 / bits_of(dtype));
  return std::max(stats_workgroups(quads * 16, limits), divide_up(quads, kWorkgroupSize * kMostQuadsPerLane));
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
