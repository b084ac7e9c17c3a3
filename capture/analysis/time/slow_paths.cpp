// Findings on kernels that a library chose because of its operands' layout, type or sizes.
#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/time/bottleneck_rules.h"
#include "capture/analysis/time/kernel_names.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

enum class Path { Fast, Layout, NoTensorCores, Unaligned };

constexpr int64_t kFp32Bytes = 4;

// Shared memory has been reserved since Ampere, which is also when tensor cores began to take fp32.
bool has_tensor_cores(const DeviceFacts& device) {
  return device.tensor_flops_per_second > 0 || device.reserved_shared_bytes > 0;
}

Path path_of(const Reader& reader, const DeviceFacts& device, const Site& site) {
  if (site.totals.timed == 0) return Path::Fast;
  const Kernel& kernel = reader.kernel(reader.launch(site.launch).kernel);
  if (changes_layout(kernel)) return Path::Layout;
  if (avoids_tensor_cores(kernel)) return has_tensor_cores(device) ? Path::NoTensorCores : Path::Fast;
  if (pads_channels(kernel)) return Path::Unaligned;
  // A convolution in NCHW is run as a matmul along its pixels, whose number is not the user's to choose.
  const bool may_be_padded = site.element_bytes > 0 ? site.is_unaligned : site.kind != OperatorWork::Kind::Convolution;
  return is_for_unaligned_sizes(kernel) && may_be_padded ? Path::Unaligned : Path::Fast;
}

// What is left once the site runs at the ceilings. Where its work is unknown, it is taken to be twice as fast.
double at_stake_ns(const Reader& reader, const DeviceFacts& device, const Site& site) {
  const Kernel& kernel = reader.kernel(reader.launch(site.launch).kernel);
  const double total_ns = site.totals.total_ns;
  if (changes_layout(kernel) || pads_channels(kernel)) return total_ns;
  double least_ns = total_ns / 2;
  if (site.bytes > 0 && device.tensor_flops_per_second > 0 && device.bytes_per_second > 0)
    least_ns =
        1e9 * std::max(site.flops / tensor_ceiling(device, site.element_bytes), site.bytes / device.bytes_per_second);
  return std::max(total_ns - std::max(least_ns, kShortPassNs * static_cast<double>(site.totals.timed)), 0.0);
}

struct SlowPathWords {
  const char* kind;
  const char* title;
  std::string advice;
  std::vector<Remedy> remedies;
};

SlowPathWords words_for(Path path, const OperatorWork& work, const Kernel& kernel) {
  const bool is_convolution = work.kind == OperatorWork::Kind::Convolution;
  if (path == Path::Layout) {
    return {"layout_changes",
            "Layout changes around convolutions",
            "Keep activations channels-last: in PyTorch, .to(memory_format=torch.channels_last) on the model and its "
            "input.",
            {{"channels_last"}}};
  }
  if (path == Path::Unaligned) {
    const int64_t multiple = 16 / (work.element_bytes > 0 ? work.element_bytes : 2);
    const std::string what = work.unaligned_size > 0 ? fmt::format("the size {}", work.unaligned_size)
                                                     : (pads_channels(kernel) ? "the channels" : "the sizes");
    return {"unaligned_sizes",
            "Unaligned sizes",
            fmt::format("Pad {} to a multiple of {}.", what, multiple),
            {{"pad_sizes", multiple}}};
  }
  const bool is_narrow = work.element_bytes > 0 && work.element_bytes < kFp32Bytes;
  if (is_narrow || (is_convolution && work.element_bytes == 0)) {
    return {
        "no_tensor_cores",
        is_convolution ? "Convolutions without tensor cores" : "Matmuls without tensor cores",
        "The library chose no tensor-core kernel for this shape. Try channels-last, sizes that are multiples of 8, a "
        "smaller stride, or torch.backends.cudnn.benchmark = True.",
        {{"channels_last"}, {"pad_sizes", 8}, {"autotune"}}};
  }
  if (is_convolution) {
    return {"no_tensor_cores",
            "fp32 convolutions without tensor cores",
            "Use bf16 or fp16, channels-last, or allow TF32: in PyTorch, torch.backends.cudnn.allow_tf32 = True.",
            {{"narrow_types"}, {"channels_last"}, {"allow_tf32"}}};
  }
  return {"no_tensor_cores",
          "fp32 matmuls without tensor cores",
          "Use bf16 or fp16, or allow TF32: in PyTorch, torch.set_float32_matmul_precision(\"high\").",
          {{"narrow_types"}, {"allow_tf32"}}};
}

std::string describe_site(const Reader& reader, const Site& site, const OperatorWork& work) {
  std::string text = fmt::format("{} takes {} in {}", shortened(short_kernel_name(reader, reader.launch(site.launch))),
                                 format_duration(site.totals.total_ns), counted(site.totals.timed, "pass", "passes"));
  if (!work.operands.empty()) text += ", for " + work.operands;
  if (site.flops > 0) text += ", at " + format_rate(site.flops * 1e9 / site.totals.total_ns, "FLOP/s");
  return text + ".";
}

}  // namespace

bool takes_a_slow_path(const Reader& reader, const DeviceFacts& device, const Site& site) {
  return path_of(reader, device, site) != Path::Fast;
}

std::vector<Bottleneck> find_slow_paths(const Reader& reader, const Roofline& roofline) {
  SourceLines sources(reader);
  std::map<Path, std::pair<Totals, LineSums>> sums;
  double all_ns = 0;
  for (size_t index = 0; index < roofline.sites.size(); ++index) {
    const Site& site = roofline.sites[index];
    all_ns += site.totals.total_ns;
    const Path path = path_of(reader, roofline.device, site);
    if (path == Path::Fast) continue;
    sums[path].first.add(site.totals);
    sums[path].second.add(sources.of(site.stack), at_stake_ns(reader, roofline.device, site), index);
  }
  std::vector<Bottleneck> findings;
  for (const auto& [path, sum] : sums) {
    const auto& [totals, lines] = sum;
    const Site& worst = roofline.sites[lines.worst_example()];
    const OperatorWork work = operator_work_of(reader, reader.pass(worst.totals.longest_pass));
    const SlowPathWords words = words_for(path, work, reader.kernel(reader.launch(worst.launch).kernel));
    findings.push_back(
        {.kind = words.kind,
         .at_stake_ns = lines.total_ns(),
         .title = fmt::format("{} in {}, {} of the kernels' time", words.title, counted(totals.timed, "pass", "passes"),
                              rough_percent(totals.total_ns / all_ns)),
         .evidence = describe_site(reader, worst, work),
         .advice = words.advice,
         .remedies = words.remedies,
         .pass = worst.totals.longest_pass,
         .is_on_roofline = worst.bytes > 0,
         .lines = lines.worst()});
  }
  return findings;
}

}  // namespace wg::capture
