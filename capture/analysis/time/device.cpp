#include "capture/analysis/time/device.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "engine/base/scan.h"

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

// In TB/s and dense TFLOP/s, from the makers' data sheets. The first whose name is part of the device's is taken.
struct PublishedPeaks {
  std::string_view name;
  double bytes;
  double fp32_flops;
  double fp16_tensor_flops;
};

constexpr std::array<PublishedPeaks, 20> kPublishedPeaks{
    {{"B200", 7.7, 75, 2250},         {"GH200", 4.0, 67, 989},
     {"H200 NVL", 4.8, 60, 835},      {"H200", 4.8, 67, 989},
     {"H100 NVL", 3.9, 60, 835},      {"H100 PCIe", 2.0, 51, 756},
     {"H100", 3.35, 67, 989},         {"A100-SXM4-80GB", 2.039, 19.5, 312},
     {"A100 80GB", 1.935, 19.5, 312}, {"A100-", 1.555, 19.5, 312},
     {"V100-SXM2", 0.9, 15.7, 125},   {"V100-PCIE", 0.9, 14, 112},
     {"Tesla T4", 0.32, 8.1, 65},     {"NVIDIA L40S", 0.864, 91.6, 362},
     {"RTX A6000", 0.768, 38.7, 155}, {"RTX 3090 Ti", 1.008, 40, 80},
     {"RTX 3090", 0.936, 35.6, 71},   {"RTX 4090", 1.008, 82.6, 165},
     {"MI300X", 5.3, 163.4, 1307},    {"MI325X", 6.0, 163.4, 1307}}};

// A part of a device, a laptop's version or a list of several has other peaks.
void add_published_peaks(const std::string& name, DeviceFacts& device) {
  constexpr double kTera = 1e12;
  if (scan::contains(name, "MIG") || scan::contains(name, "Laptop") || scan::contains(name, ",")) return;
  const auto* peaks =
      std::ranges::find_if(kPublishedPeaks, [&](const auto& one) { return scan::contains(name, one.name); });
  if (peaks == kPublishedPeaks.end()) return;
  device.bytes_per_second = peaks->bytes * kTera;
  device.fp32_flops_per_second = peaks->fp32_flops * kTera;
  device.tensor_flops_per_second = peaks->fp16_tensor_flops * kTera;
  device.has_published_ceilings = true;
}

}  // namespace

DeviceFacts device_facts(const Reader& reader) {
  const auto rate = [&](std::string_view key) { return static_cast<double>(positive_info(reader, key, INT64_MAX)); };
  const auto count = [&](std::string_view key) { return positive_info(reader, key, kLargestCount); };
  DeviceFacts device{.bytes_per_second = rate("ceiling_bytes_per_second"),
                     .fp32_flops_per_second = rate("ceiling_fp32_flops_per_second"),
                     .tensor_flops_per_second = rate("ceiling_tensor_flops_per_second"),
                     .multiprocessors = count("multiprocessors"),
                     .threads = count("threads_per_multiprocessor"),
                     .registers = count("registers_per_multiprocessor"),
                     .shared_bytes = count("shared_bytes_per_multiprocessor"),
                     .blocks = count("blocks_per_multiprocessor"),
                     .reserved_shared_bytes = count("reserved_shared_bytes_per_block")};
  if (device.bytes_per_second == 0) add_published_peaks(reader.info("device"), device);
  return device;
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
