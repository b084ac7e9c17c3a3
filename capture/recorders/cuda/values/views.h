// Finds the tensor behind each of a launch's pointers: its extent, type and strides, and how they are known.
#pragma once

#include "capture/recorders/cuda/values/memory.h"
#include "capture/recorders/cuda/values/pointers.h"

namespace wg::cuda_recorder {

// What the frameworks say of a launch. They are asked before any lock is taken.
struct Descriptions {
  frameworks::LaunchTensors torch;
  std::vector<Tensor> xla_results;
};
Descriptions describe_this_launch();

struct ViewSources {
  Allocations& allocations;
  Memory& memory;
  const KnownTensors& known;
};

// Makes the step's slots, one to a tensor. Those that only the operator's outputs can tell stay unknown.
void find_views(Step& step, std::vector<Pointer> pointers, const Descriptions& described, const ViewSources& sources);

// Leaves no slot unknown. If the operator has not ended yet, that takes a guess.
void finish_views(Step& step, const ViewSources& sources);

// Puts those guesses right, once the operator has ended.
void revise_views(Step& step);

}  // namespace wg::cuda_recorder
