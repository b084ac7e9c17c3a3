#include "capture/sources/import/span_kinds.h"

#include <algorithm>

#include "engine/base/scan.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

using scan::contains;

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

std::string_view call_kind(std::string_view name) {
  if (contains(name, "Launch") || name.starts_with("runFunction")) return "launch";
  if (contains(name, "ynchronize")) return "wait";
  if (contains_any(name, {"Malloc", "Alloc"})) return "allocate";
  return contains(name, "Free") ? "free" : "call";
}

// Ascend's streams list kernels, transfers and synchronisation alike, as tasks of some type.
SpanKind ascend_task(std::string_view type) {
  if (contains_any(type, {"MEMCPY", "DMA"})) return {Role::Event, "copy"};
  if (contains(type, "MEMSET")) return {Role::Event, "fill"};
  const bool computes = contains_any(type, {"KERNEL", "AI_", "AIC", "AIV", "FFTS", "DSA", "DVPP", "HCCL", "COMMUNIC"});
  return computes ? SpanKind{Role::Kernel, "cann"} : SpanKind{Role::DeviceNote};
}

SpanKind mtia_task(std::string_view name) {
  if (name == "dma_request") return {Role::Event, "copy"};
  return name.starts_with("event_") ? SpanKind{Role::DeviceNote} : SpanKind{Role::Kernel, "mtia"};
}

SpanKind kernel_or_transfer(const TraceEvent& span) {
  // ONNX Runtime calls its copies kernels.
  if (span.name.starts_with("Memcpy") && contains(span.name, "To")) return {Role::Event, "copy"};
  const std::string_view api = span.argument({"api"});
  return {Role::Kernel, api.empty() ? "cuda" : api};
}

}  // namespace

bool SpanKind::is_on_device() const {
  return role == Role::Kernel || role == Role::DeviceNote ||
         (role == Role::Event && (name == "copy" || name == "fill"));
}

SpanKind kind_of(const TraceEvent& span) {
  const std::string category = lower_case(span.category);
  const auto has = [&](std::string_view argument) { return !span.argument({argument}).empty(); };
  if (category == "python_function") return {Role::Frame};
  // Older versions of torch.profiler list the user's ranges among the operators.
  if (category == "user_annotation" || span.name.starts_with("ProfilerStep#"))
    return {category.starts_with("gpu_") ? Role::DeviceNote : Role::Range};
  if (category == "cpu_op" || category == "operator" || span.process == "CPU functions") return {Role::Operator};
  if (category == "gpu_memcpy" || category == "memcpy" || has("memcpy_details")) return {Role::Event, "copy"};
  if (category == "gpu_memset" || category == "memset" || has("memset_details")) return {Role::Event, "fill"};
  if (category == "host_call" && has("kind")) return {Role::Event, span.argument({"kind"})};
  if (category == "runtime" || category.ends_with("_runtime") || category.ends_with("_driver"))
    return {Role::Event, call_kind(span.name)};
  if (category == "kernel" || has("kernel_details") || span.process == "CUDA functions")
    return kernel_or_transfer(span);
  if (category == "mtia_ccp_events") return mtia_task(span.name);
  if (has("Task Type")) return ascend_task(span.argument({"Task Type"}));
  if (category.starts_with("gpu_") || category == "cuda_sync") return {Role::DeviceNote};
  const bool is_operator = span.name.starts_with("aten::") || has("External id") || has("op_name");
  return {is_operator ? Role::Operator : Role::Plain};
}

bool names_device(std::string_view process_name) {
  const std::string name = lower_case(process_name);
  const std::string_view first_word = std::string_view(name).substr(0, name.find_first_of(" :#0123456789"));
  const auto is_first = [&](std::string_view word) { return word == first_word; };
  const bool is_numbered = name.find_first_not_of(" :#0123456789", first_word.size()) == std::string::npos;
  return (is_numbered &&
          std::ranges::any_of(std::initializer_list<std::string_view>{"gpu", "npu", "tpu", "xpu", "mtia", "device"},
                              is_first)) ||
         contains_any(name, {"/device:gpu", "/device:tpu", "ascend hardware"});
}

bool names_stream(std::string_view thread_name) {
  const std::string name = lower_case(thread_name);
  const size_t number = name.find_first_not_of(" #", std::string_view("stream").size());
  return name.starts_with("stream") && number != std::string::npos && name[number] >= '0' && name[number] <= '9';
}

}  // namespace wg::capture
