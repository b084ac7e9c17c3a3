#include "engine/gpu/ceilings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <sstream>

#include "engine/base/error.h"
#include "engine/gpu/cache.h"
#include "engine/gpu/cuda/cuda.h"
#include "engine/gpu/vulkan/vulkan.h"
#include "engine/kernels/source.h"

namespace wg {
namespace {

constexpr int64_t kWorkgroupSize = 256;

int64_t turns_of(Ceiling ceiling, const Target& target) {
  return ceiling == Ceiling::Tensor ? 1024 : (target.is_cpu ? 16 : 64);
}

std::string measure(const DeviceInfo& info) {
  const std::unique_ptr<Device> device = open_device(info);
  const Target& target = device->target();
  // Far past any cache.
  const int64_t bytes =
      std::min({int64_t{target.is_cpu ? 32 : 256} << 20, target.limits.page_bytes, info.memory_bytes / 8}) >> 20 << 20;
  const std::vector<BufferRange> buffers{{device->allocate(bytes), 0, bytes}, {device->allocate(bytes), 0, bytes}};
  // Zeros could be compressed on their way.
  std::vector<uint32_t> noise(std::gcd<int64_t>(bytes, 8 << 20) / 4);
  for (uint32_t i = 0; i < noise.size(); ++i) noise[i] = (i * 0x9e3779b1U & 0x03ff03ffU) | 0x2c002c00U;
  for (int64_t start = 0; start < bytes; start += 4 * std::ssize(noise))
    device->write(buffers[0].buffer, start, std::as_bytes(std::span(noise)));

  // The best of several runs, since a GPU's clocks take a while to rise.
  const auto rate = [&](Ceiling ceiling, int64_t workgroups, int64_t work_of_each) {
    const std::vector dispatches(target.is_cpu ? 1 : 4,
                                 Dispatch{device->compile(ceiling_kernel(ceiling, target)).handle,
                                          workgroups,
                                          1,
                                          buffers,
                                          {static_cast<uint32_t>(workgroups)}});
    const std::unique_ptr<Sequence> sequence = device->record(dispatches, false);
    int64_t best_ns = INT64_MAX;
    for (int64_t run = 0, spent_ns = 0; run < 3 || (run < 100 && spent_ns < 60'000'000); ++run) {
      const int64_t duration_ns = std::max<int64_t>(sequence->run().duration_ns, 1);
      best_ns = std::min(best_ns, duration_ns);
      spent_ns += duration_ns;
    }
    return 1e9 * static_cast<double>(std::ssize(dispatches) * workgroups * work_of_each) / static_cast<double>(best_ns);
  };
  Figures figures = device->facts();
  const auto fact = [&](std::string_view name, double fallback) {
    const auto found = std::ranges::find(figures, name, &Figures::value_type::first);
    return found == figures.end() ? fallback : found->second;
  };
  const int64_t workgroups = std::min(target.is_cpu ? 64 : static_cast<int64_t>(fact("multiprocessors", 256)) * 24,
                                      bytes / 16 / kWorkgroupSize);
  const bool has_tensor_cores = fact("compute_capability", 0) >= 80;
  figures.emplace_back("ceiling_bytes_per_second",
                       rate(Ceiling::Copy, bytes / (32 * kWorkgroupSize), 64 * kWorkgroupSize));
  figures.emplace_back("ceiling_fp32_flops_per_second",
                       rate(Ceiling::Multiply, workgroups, kWorkgroupSize * turns_of(Ceiling::Multiply, target) * 512));
  if (has_tensor_cores)
    figures.emplace_back(
        "ceiling_tensor_flops_per_second",
        rate(Ceiling::Tensor, workgroups / 4, kWorkgroupSize / 32 * turns_of(Ceiling::Tensor, target) * 16 * 4096));
  std::string text;
  for (const auto& [name, value] : figures) text += fmt::format("{} {:.0f}\n", name, value);
  return text;
}

// Starting the other API would take longer than measuring.
std::vector<DeviceInfo> devices_of(const std::string& api) {
  try {
    return api == "cuda" ? cuda::list_devices() : vulkan::list_devices();
  } catch (const Error&) {
    return {};
  }
}

// Under MPS, other programs run beside this one's kernels, and would lower the figures.
bool is_mps_running() {
  const char* folder = std::getenv("CUDA_MPS_PIPE_DIRECTORY");
  std::error_code unknown;
  return exists(std::filesystem::path(folder != nullptr ? folder : "/tmp/nvidia-mps") / "control", unknown);
}

std::string latest_figures(const DeviceInfo& device) {
  const std::string key = fmt::format("ceilings 1 of {}, {}, {}", device.name, device.api, device.driver);
  std::string text = read_cache(key).value_or("");
  const char* again = std::getenv("WARPGLASS_MEASURE");
  const bool is_asked_for = again != nullptr && std::string_view(again) == "1";
  if (!is_asked_for && (!text.empty() || (device.api == "cuda" && is_mps_running()))) return text;
  const std::vector<DeviceInfo> present = devices_of(device.api);
  const auto same = std::ranges::find_if(
      present, [&](const DeviceInfo& one) { return one.name == device.name && one.api == device.api; });
  if (same != present.end()) write_cache(key, text = measure(*same));
  return text;
}

}  // namespace

KernelSource ceiling_kernel(Ceiling ceiling, const Target& target) {
  Draft draft{
      .name = "ceiling",
      .template_file = "ceiling.kernel",
      .workgroup_size = kWorkgroupSize,
      .buffers = {{"source", "uvec4", {Role::Input}}, {"target", "uvec4", {Role::Output, kNoValue, false, true}}},
      .arguments = {"workgroups"},
      .constants = {{"TURNS", turns_of(ceiling, target)}}};
  draft.flag("COPY", ceiling == Ceiling::Copy);
  draft.flag("MULTIPLY", ceiling == Ceiling::Multiply);
  draft.flag("TENSOR", ceiling == Ceiling::Tensor);
  std::string sums;
  for (int i = 0; i < 64; ++i) {
    sums += fmt::format("{}d{}", i == 0 ? "" : ", ", i);
    draft.words["CLEAR"] += fmt::format("mov.f32 d{}, 0.0;", i);
  }
  for (int i = 0; i < 16; ++i)
    draft.words["MATMULS"] += fmt::format(
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {{{}}}, {{%1, %1, %1, %1}}, %2, 1, 1, 1, 0;", sums);
  return assemble(std::move(draft), target);
}

Figures device_ceilings(const DeviceInfo& device) {
  if (device.api == "cpu") return {};
  std::istringstream text(latest_figures(device));
  Figures figures;
  for (Figures::value_type figure; text >> figure.first >> figure.second;) figures.push_back(figure);
  return figures;
}

}  // namespace wg
