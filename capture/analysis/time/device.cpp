#include "capture/analysis/time/device.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "engine/base/scan.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

// Larger than any real limit or resource, and small enough to multiply.
constexpr int64_t kLargestCount = int64_t{1} << 30;

int64_t positive_info(const Reader& reader, std::string_view key, int64_t most) {
  const std::string text = reader.info(key);
  int64_t value = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  return end == text.data() + text.size() && value > 0 && value <= most ? value : 0;
}

int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

DeviceFacts device_facts(const Reader& reader) {
  const auto rate = [&](std::string_view key) { return static_cast<double>(positive_info(reader, key, INT64_MAX)); };
  const auto count = [&](std::string_view key) { return positive_info(reader, key, kLargestCount); };
  return {.bytes_per_second = rate("ceiling_bytes_per_second"),
          .fp32_flops_per_second = rate("ceiling_fp32_flops_per_second"),
          .tensor_flops_per_second = rate("ceiling_tensor_flops_per_second"),
          .multiprocessors = count("multiprocessors"),
          .threads = count("threads_per_multiprocessor"),
          .registers = count("registers_per_multiprocessor"),
          .shared_bytes = count("shared_bytes_per_multiprocessor"),
          .blocks = count("blocks_per_multiprocessor"),
          .reserved_shared_bytes = count("reserved_shared_bytes_per_block")};
}

int64_t property_of(const Kernel& kernel, std::string_view name) {
  for (const auto& [key, value] : kernel.properties) {
    if (key == name) return std::clamp<int64_t>(value, 0, kLargestCount);
  }
  return 0;
}

bool has_only_spans(const Reader& reader) {
  return !reader.kernels().empty() && reader.kernels().front().api == kSpanApi;
}

bool is_collective(const Kernel& kernel) {
  const std::string name = lower_case(kernel.name);
  constexpr std::array kLibraries{"nccl", "rccl", "msccl", "hccl", "hcom_", "oneccl", "nvshmem", "rocshmem", "deep_ep"};
  constexpr std::array kOperations{"allreduce",      "all_reduce", "allgather",  "all_gather",         "reducescatter",
                                   "reduce_scatter", "alltoall",   "all_to_all", "cross_device_reduce"};
  const auto is_named = [&](const char* part) { return scan::contains(name, part); };
  return std::ranges::any_of(kLibraries, is_named) || std::ranges::any_of(kOperations, is_named);
}

double volume_of(const Extent& extent) {
  return static_cast<double>(extent.x) * static_cast<double>(extent.y) * static_cast<double>(extent.z);
}

std::optional<Occupancy> occupancy_of(const DeviceFacts& device, const Kernel& kernel) {
  // NVIDIA's units of allocation since Volta. Each quarter of a multiprocessor has registers of its own.
  constexpr int64_t kWarp = 32;
  constexpr int64_t kRegisterUnit = 256;
  constexpr int64_t kSharedUnit = 128;
  constexpr int64_t kQuarters = 4;
  const int64_t registers = property_of(kernel, "registers");
  const double threads = volume_of(kernel.workgroup);
  if (registers == 0 || threads < 1 || threads > static_cast<double>(device.threads) ||
      std::min({device.registers, device.shared_bytes, device.blocks}) == 0)
    return std::nullopt;

  const int64_t warps = round_up(static_cast<int64_t>(threads), kWarp) / kWarp;
  Occupancy occupancy{device.threads / (warps * kWarp)};
  const auto limit_to = [&](int64_t blocks, Occupancy::Limit limit) {
    if (blocks < occupancy.resident_blocks) occupancy = {.resident_blocks = blocks, .limit = limit};
  };
  limit_to(device.blocks, Occupancy::Limit::BlockSize);
  limit_to(device.registers / kQuarters / round_up(registers * kWarp, kRegisterUnit) * kQuarters / warps,
           Occupancy::Limit::Registers);
  if (const int64_t shared = property_of(kernel, "shared_bytes") + device.reserved_shared_bytes; shared > 0)
    limit_to(device.shared_bytes / round_up(shared, kSharedUnit), Occupancy::Limit::SharedMemory);
  // It ran, so a block did fit, and these figures cannot be the whole truth.
  if (occupancy.resident_blocks == 0) return std::nullopt;
  occupancy.share =
      static_cast<double>(occupancy.resident_blocks * warps * kWarp) / static_cast<double>(device.threads);
  return occupancy;
}

std::string_view name_of(Occupancy::Limit limit) {
  switch (limit) {
    case Occupancy::Limit::Registers: return "registers";
    case Occupancy::Limit::SharedMemory: return "shared memory";
    case Occupancy::Limit::BlockSize: return "block size";
    case Occupancy::Limit::None: break;
  }
  return {};
}

}  // namespace wg::capture
