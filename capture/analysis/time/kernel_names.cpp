#include "capture/analysis/time/kernel_names.h"

#include <algorithm>

#include "engine/base/scan.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

bool has_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return scan::contains(name, part); });
}

}  // namespace

bool is_collective(const Kernel& kernel) {
  const std::string name = lower_case(kernel.name);
  // Inductor names a kernel after all the operators around it, and FSDP copies into and out of a collective's buffer.
  if ((name.starts_with("triton_") && scan::contains(name, "_fused")) || has_any(name, {"copy_in", "copy_out"}))
    return false;
  return has_any(name, {"nccl", "rccl", "msccl", "hccl", "hcom_", "oneccl", "nvshmem", "rocshmem", "deep_ep"}) ||
         has_any(name, {"allreduce", "all_reduce", "allgather", "all_gather", "reducescatter", "reduce_scatter",
                        "alltoall", "all_to_all", "cross_device_reduce"});
}

bool changes_layout(const Kernel& kernel) {
  return has_any(kernel.name, {"nchwToNhwc", "nhwcToNchw", "ncdhwToNdhwc", "ndhwcToNcdhw", "batched_transpose_"});
}

bool pads_channels(const Kernel& kernel) { return has_any(kernel.name, {"nhwcAddPadding", "nchwAddPadding"}); }

bool finishes_a_split_sum(const Kernel& kernel) {
  return has_any(kernel.name, {"splitKreduce", "ReduceSplitK", "split_k_kernel"});
}

bool avoids_tensor_cores(const Kernel& kernel) {
  const std::string& name = kernel.name;
  const bool is_plain =
      has_any(name, {"_sgemm", "_hgemm", "sgemm_largek", "_scudnn", "_ffma", "_simt_", "dgrad_engine<", "wgrad_alg"});
  const bool is_from_library = has_any(
      name, {"cutlass", "cudnn", "xmma", "volta_", "turing_", "ampere_", "sgemm_largek", "convolve", "grad_", "magma"});
  return is_plain && is_from_library &&
         !has_any(name, {"dgemm", "zgemm", "cgemm", "f64", "cf32", "double", "tensorop"});
}

bool is_for_unaligned_sizes(const Kernel& kernel) {
  if (!scan::contains(kernel.name, "tensorop")) return false;
  const int elements = scan::number_after(kernel.name, "_align");
  return elements > 0 && elements < (scan::contains(kernel.name, "f16") ? 8 : 4);
}

}  // namespace wg::capture
