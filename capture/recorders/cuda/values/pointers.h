// Finds the device pointers among a launch's arguments, inside structs too, and what the code says of each.
#pragma once

#include "capture/recorders/cuda/values/steps.h"

namespace wg::cuda_recorder {

std::vector<spool::Parameter> describe_parameters(const Signature& signature, const std::vector<ParameterSpan>& spans);

struct Pointer {
  Slot slot;           // with its location, its place and its use
  std::string dtype;   // by the kernel's name and code
  int64_t offset = 0;  // among the arguments
  bool is_tensor_map = false;
};

// Fills in all of the step that the launch and the kernel's code tell, but for its slots.
// A pointer inside a struct that the code never uses is left out: it is often left over in the padding.
std::vector<Pointer> find_pointers(Step& step, const KernelLaunch& launch, Allocations& allocations);

// CuPy passes an array as its address, its element count, its shape and its strides in bytes.
std::optional<Tensor> cupy_array_at(const Step& step, const Pointer& pointer);

const char* role_of(const spool::CodeUse& use);

}  // namespace wg::cuda_recorder
