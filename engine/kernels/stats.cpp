#include "engine/kernels/stats.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/kernels/scalar.h"
#include "engine/kernels/source.h"
#include "engine/tensor/partial_stats.h"

namespace wg {
namespace {

constexpr int kStatsWorkgroupSize = 256;

Draft stats_draft(DType dtype) {
  const int bits = bits_of(dtype);
  const std::string type(computed_type(dtype));
  const bool is_double = dtype == DType::F64;
  const std::string to_bits = is_float(dtype) ? (is_double ? "f64_bits" : "floatBitsToUint") : type;
  const std::string from_bits = is_float(dtype) ? (is_double ? "f64_from_bits" : "uintBitsToFloat") : type;
  Draft draft{
      .name = "stats",
      .template_file = "stats.kernel",
      .workgroup_size = kStatsWorkgroupSize,
      .buffers = {{"data", "uvec4", {Role::Input}}, {"partials", "uint", {Role::Output, kNoValue, false, true}}},
      .arguments = {"count", "first_word", "workgroups"},
      .constants = {{"BITS", bits}, {"PER_VECTOR", 128 / bits}},
      .words = {{"T", type},
                {"DECODE", bits < 32 ? decode(dtype, "bits") : from_bits + "(bits)"},
                {"ENCODE", to_bits + "(x)"},
                {"SUM", is_double ? "double" : "float"},
                {"F", std::string(function_suffix(dtype))},
                // On the bits, since a device may take a denormal for zero.
                {"IS_ZERO", is_float(dtype) ? to_bits + "(x) << 1 == 0u" : fmt::format("x == {}(0)", type)},
                {"LOWEST", lowest_literal(dtype)},
                {"HIGHEST", highest_literal(dtype)}}};
  draft.flag("FLOAT", is_float(dtype));
  draft.flag("DOUBLE", is_double);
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
  return std::clamp<int64_t>(page_bytes / 16 / kStatsWorkgroupSize / 4, 1, 4 * limits.busy_workgroups);
}

int64_t moved_stats_workgroups(DType dtype, const Rows& moved, const Limits& limits) {
  // One launch takes in every page, and must stay within lavapipe's limit on loops.
  constexpr int64_t kMostVectorsPerLane = 512;
  const int64_t vectors = moved.outer * moved.length * divide_up(moved.inner, 128 / bits_of(dtype));
  return std::max(stats_workgroups(vectors * 16, limits),
                  divide_up(vectors, kStatsWorkgroupSize * kMostVectorsPerLane));
}

TensorStats add_up(std::span<const WorkgroupStats> partials, DType dtype, int64_t count) {
  const DType real = dtype == DType::F64 ? dtype : DType::F32;
  const DType computed = is_float(dtype) ? real : (bits_of(dtype) < 32 ? DType::I32 : dtype);
  PartialStats total;
  for (const WorkgroupStats& partial : partials) {
    total.add({.min = load_real(computed, partial.low.data(), 0),
               .max = load_real(computed, partial.high.data(), 0),
               .sum = load_real(real, partial.sum.data(), 0) + load_real(real, partial.huge_sum.data(), 0) * 0x1p64,
               .nan_count = partial.nan_count,
               .inf_count = partial.inf_count,
               .zero_count = partial.zero_count,
               .hash_low = partial.hash_low,
               .hash_high = partial.hash_high});
  }
  total.finite_count = count - total.nan_count - total.inf_count;
  TensorStats stats = total.finish();
  // A device's rounded sum can put the mean of equal elements beside them.
  if (total.finite_count > 0) stats.mean = std::clamp(stats.mean, stats.min, stats.max);
  return stats;
}

}  // namespace wg
