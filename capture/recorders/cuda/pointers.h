// Finds the device pointers among a launch's arguments, inside structs too, and makes slots of them.
#pragma once

#include "capture/recorders/cuda/allocations.h"
#include "capture/recorders/cuda/launch.h"
#include "capture/recorders/cuda/sass/memory_use.h"

namespace wg::cuda_recorder {

struct Pointer {
  uint64_t address = 0;
  Allocations::Place place;
  capture::Location location;  // the first at which it is passed
  std::string stated_dtype;    // by the kernel's signature; empty where that does not say
};

struct FoundPointers {
  std::vector<Pointer> pointers;  // in the order of the arguments, each address once
  sass::Arguments arguments;      // whose slots are indices into those
};

struct Slot {
  Pointer pointer;
  spool::Binding binding;
  spool::SlotValues values;  // with no bytes yet
};

std::vector<spool::Parameter> describe_parameters(const Signature& signature, const std::vector<ParameterSpan>& spans);

FoundPointers find_pointers(const Signature& signature, const std::vector<ParameterSpan>& spans,
                            const std::string& bytes, Allocations& allocations);

// A tensor's end is unknown, so a slot runs up to the next one or to the end of its allocation, within the limits of a
// request. A pointer inside a struct that the code never uses gets none: it is often left over in the padding.
std::vector<Slot> make_slots(const Signature& signature, const FoundPointers& found, const sass::MemoryUse& use);

const char* role_of(const spool::CodeUse& use);

}  // namespace wg::cuda_recorder
