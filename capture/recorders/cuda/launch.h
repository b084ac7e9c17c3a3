// All that a kernel is launched with, whichever of the driver's calls does it.
#pragma once

#include <cupti.h>

#include <span>

#include "capture/recorders/cuda/catalog.h"

namespace wg::cuda_recorder {

struct ParameterSpan {
  size_t offset = 0;
  size_t size = 0;
};

// It points into the call's own parameters.
struct KernelLaunch {
  CUfunction function = nullptr;  // or a CUkernel
  spool::Extent grid;
  spool::Extent block;
  int64_t dynamic_shared_bytes = 0;
  CUstream stream = nullptr;
  void** parameters = nullptr;
  void** extra = nullptr;
  bool is_cooperative = false;
  std::span<const CUlaunchAttribute> attributes;
};

// What only the call tells of a kernel, and CUPTI's record of it does not.
struct KernelCall {
  const Signature* signature = nullptr;
  KernelCode code;
  std::vector<spool::Property> attributes;
};

// Each family of calls starts with the same parameters, whatever its version or its default stream.
template <typename Parameters>
const Parameters& parameters_of(const CUpti_CallbackData& call) {
  return *static_cast<const Parameters*>(call.functionParams);
}

// Spells out the default stream of a call that uses the thread's own.
CUstream stream_of(const CUpti_CallbackData& call, CUstream given);

// Of cuLaunchKernel, cuLaunchCooperativeKernel and cuLaunchKernelEx.
KernelLaunch plain_launch_of(const CUpti_CallbackData& call);
KernelLaunch cooperative_launch_of(const CUpti_CallbackData& call);
KernelLaunch configured_launch_of(const CUpti_CallbackData& call);

// These ask the driver. The first throws std::runtime_error.
CUfunction function_of(const KernelLaunch& launch);
CUmodule module_of(CUfunction function);
KernelShape shape_of(CUfunction function, const KernelLaunch& launch);
std::vector<ParameterSpan> parameter_spans(CUfunction function);

// Empty unless the call gives them in one buffer.
std::string_view packed_arguments(const KernelLaunch& launch);
std::string argument_bytes(const KernelLaunch& launch, const std::vector<ParameterSpan>& spans);
std::vector<spool::Property> describe_attributes(const KernelLaunch& launch);
// With `modules`, it asks the driver which of them holds the kernel.
KernelCall describe_call(const KernelLaunch& launch, const Signature& signature, Modules* modules);

}  // namespace wg::cuda_recorder
