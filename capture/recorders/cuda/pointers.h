// Finds the device pointers among a launch's arguments, inside structs too.
#pragma once

#include "capture/recorders/cuda/allocations.h"
#include "capture/recorders/cuda/signature.h"

namespace wg::cuda_recorder {

struct ParameterSpan {
  size_t offset = 0;
  size_t size = 0;
};

struct Pointer {
  uint64_t address = 0;
  spool::Binding binding;  // with no role yet
  std::string dtype;       // a guess
};

std::vector<spool::Parameter> describe_parameters(const Signature& signature, const std::vector<ParameterSpan>& spans);

// In the order of the arguments, each address once. A tensor's end is unknown, so a binding runs up to the next of
// these pointers or to the end of its allocation, within the limits of a request.
std::vector<Pointer> find_pointers(const Signature& signature, const std::vector<ParameterSpan>& spans,
                                   const std::string& arguments, Allocations& allocations);

}  // namespace wg::cuda_recorder
