// Finds the tensor behind each of a launch's pointers: its extent, type and strides, and how they are known.
#pragma once

#include "capture/recorders/cuda/values/memory.h"
#include "capture/recorders/cuda/values/pointers.h"
#include "capture/recorders/frameworks/xla_tensors.h"

namespace wg::cuda_recorder {

// What the frameworks say of a launch. They are asked before any lock is taken.
struct Descriptions {
  frameworks::LaunchTensors torch;
  std::shared_ptr<const frameworks::XlaOperation> xla;
};
Descriptions describe_this_launch();

struct ViewSources {
  Allocations& allocations;
  Memory& memory;
  const KnownTensors& known;
};

// Whether the tensor lies in the memory that the slot's pointer leads to.
bool fits(const Tensor& tensor, const Slot& slot);
// Makes it the slot's view, if it fits.
bool take_view(Slot& slot, const Tensor& tensor, TypeSource type_source = TypeSource::Stated,
               TypeSource extent_source = TypeSource::Stated);

// Makes the step's slots, one to a tensor. Those that only the operator's outputs can tell stay unknown.
void find_views(Step& step, std::vector<Pointer> pointers, const Descriptions& described, const ViewSources& sources);

// Leaves no slot unknown. If the operator has not ended yet, that takes a guess.
void finish_views(Step& step, const ViewSources& sources);

// Puts those guesses right, once the operator has ended.
void revise_views(Step& step);

}  // namespace wg::cuda_recorder
