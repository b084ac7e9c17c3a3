#include "capture/recorders/cuda/launch.h"

#include <algorithm>
#include <cstring>

#include "engine/counters/nvidia.h"

// NOLINTBEGIN(performance-no-int-to-ptr): cuda.h's constants are numbers cast to pointers.
namespace wg::cuda_recorder {

CUstream stream_of(const CUpti_CallbackData& call, CUstream given) {
  if (given != nullptr) return given;
  const std::string_view name = call.functionName;
  return name.ends_with("_ptsz") || name.ends_with("_ptds") ? CU_STREAM_PER_THREAD : nullptr;
}

KernelLaunch cooperative_launch_of(const CUpti_CallbackData& call) {
  const auto& given = parameters_of<cuLaunchCooperativeKernel_params>(call);
  return {.function = given.f,
          .grid = {given.gridDimX, given.gridDimY, given.gridDimZ},
          .block = {given.blockDimX, given.blockDimY, given.blockDimZ},
          .dynamic_shared_bytes = given.sharedMemBytes,
          .stream = stream_of(call, given.hStream),
          .parameters = given.kernelParams,
          .is_cooperative = true};
}

// It has a cooperative launch's parameters, and one more.
KernelLaunch plain_launch_of(const CUpti_CallbackData& call) {
  KernelLaunch launch = cooperative_launch_of(call);
  launch.extra = parameters_of<cuLaunchKernel_params>(call).extra;
  launch.is_cooperative = false;
  return launch;
}

KernelLaunch configured_launch_of(const CUpti_CallbackData& call) {
  const auto& given = parameters_of<cuLaunchKernelEx_params>(call);
  if (given.config == nullptr) return {};
  const CUlaunchConfig& config = *given.config;
  return {.function = given.f,
          .grid = {config.gridDimX, config.gridDimY, config.gridDimZ},
          .block = {config.blockDimX, config.blockDimY, config.blockDimZ},
          .dynamic_shared_bytes = config.sharedMemBytes,
          .stream = stream_of(call, config.hStream),
          .parameters = given.kernelParams,
          .extra = given.extra,
          .attributes = {config.attrs, config.attrs != nullptr ? config.numAttrs : 0}};
}

// A launch takes a kernel of a library in the place of a function.
CUfunction function_of(const KernelLaunch& launch) {
  int registers = 0;
  if (NV(cuFuncGetAttribute)(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, launch.function) == CUDA_SUCCESS)
    return launch.function;
  CUfunction function = nullptr;
  nvidia::check(NV(cuKernelGetFunction)(&function, reinterpret_cast<CUkernel>(launch.function)), "looking a kernel up");
  return function;
}

CUmodule module_of(CUfunction function) {
  CUmodule module = nullptr;
  return NV(cuFuncGetModule)(&module, function) == CUDA_SUCCESS ? module : nullptr;
}

KernelShape shape_of(CUfunction function, const KernelLaunch& launch) {
  const auto attribute = [&](CUfunction_attribute which) {
    int value = 0;
    NV(cuFuncGetAttribute)(&value, which, function);
    return value;
  };
  return {launch.block, attribute(CU_FUNC_ATTRIBUTE_NUM_REGS),
          attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) + launch.dynamic_shared_bytes,
          attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)};
}

std::vector<ParameterSpan> parameter_spans(CUfunction function) {
  std::vector<ParameterSpan> spans;
  for (ParameterSpan span; NV(cuFuncGetParamInfo)(function, spans.size(), &span.offset, &span.size) == CUDA_SUCCESS;)
    spans.push_back(span);
  return spans;
}

std::string_view packed_arguments(const KernelLaunch& launch) {
  const char* packed = nullptr;
  size_t size = 0;
  for (void** option = launch.extra; option != nullptr && *option != CU_LAUNCH_PARAM_END; option += 2) {
    if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER) packed = static_cast<const char*>(option[1]);
    if (*option == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const size_t*>(option[1]);
  }
  return packed != nullptr ? std::string_view(packed, size) : std::string_view();
}

std::string argument_bytes(const KernelLaunch& launch, const std::vector<ParameterSpan>& spans) {
  if (const std::string_view packed = packed_arguments(launch); !packed.empty()) return std::string(packed);
  std::string bytes;
  for (size_t i = 0; launch.parameters != nullptr && i < spans.size(); ++i) {
    bytes.resize(std::max(bytes.size(), spans[i].offset + spans[i].size));
    std::memcpy(&bytes[spans[i].offset], launch.parameters[i], spans[i].size);
  }
  return bytes;
}

std::vector<spool::Property> describe_attributes(const KernelLaunch& launch) {
  std::vector<spool::Property> described;
  const auto add = [&](const char* name, int64_t value) {
    if (value != 0) described.push_back({name, value});
  };
  add("dynamic_shared_bytes", launch.dynamic_shared_bytes);
  add("cooperative", launch.is_cooperative ? 1 : 0);
  for (const auto& attribute : launch.attributes) {
    const CUlaunchAttributeValue& value = attribute.value;
    switch (attribute.id) {
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        add("cluster_x", value.clusterDim.x);
        add("cluster_y", value.clusterDim.y);
        add("cluster_z", value.clusterDim.z);
        break;
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
        add("cluster_scheduling_policy", value.clusterSchedulingPolicyPreference);
        break;
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: add("cooperative", value.cooperative); break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        add("programmatic_dependent_launch", value.programmaticStreamSerializationAllowed);
        break;
      case CU_LAUNCH_ATTRIBUTE_PRIORITY: add("priority", value.priority); break;
      case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN: add("memory_sync_domain", value.memSyncDomain); break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT: add("programmatic_event", 1); break;
      case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
        add("access_policy_bytes", static_cast<int64_t>(value.accessPolicyWindow.num_bytes));
        break;
      case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
        add("shared_carveout_percent", value.sharedMemCarveout);
        break;
      default: break;
    }
  }
  return described;
}

KernelCall describe_call(const KernelLaunch& launch, const Signature& signature, Modules* modules) {
  KernelCall call{.signature = &signature};
  // The record has all that a launch without a configuration can state.
  if (!launch.attributes.empty()) call.attributes = describe_attributes(launch);
  if (modules == nullptr) return call;
  Modules::begin_load();
  CUfunction function = function_of(launch);
  CUmodule module = module_of(function);
  CUlibrary library = nullptr;
  if (function != launch.function) NV(cuKernelGetLibrary)(&library, reinterpret_cast<CUkernel>(launch.function));
  modules->end_lookup(library, module);
  call.code = modules->code_of(signature.symbol, module);
  return call;
}

}  // namespace wg::cuda_recorder
// NOLINTEND(performance-no-int-to-ptr)
