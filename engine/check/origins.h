// Finds the nodes inside a group that make a NaN or an Inf, by running them one by one on the group's real inputs.
#pragma once

#include "engine/check/steps.h"
#include "engine/plan/plan.h"

namespace wg {

// Elements that are not finite, though all that they are computed from is.
struct Origin {
  enum class How {
    Computed,  // the node's arithmetic makes them
    Stored,    // they are finite, and too large for the type that the group's output is stored in
    Overflow,  // they are finite, and too large for the type that their own tensor is meant to have
    Kernel,    // the device makes them, and the reference does not
  };
  How how = How::Computed;
  bool is_nan = false;
  NodeId node = -1;  // none where the group has no nodes
  std::string tensor;
  Shape index;  // of the first
  int64_t count = 0;
  double value = 0;          // the reference's, at the index
  DType dtype = DType::F32;  // that an overflow does not fit
  std::vector<std::pair<std::string, double>> operands;
  std::optional<int64_t> output_element;  // the first that they reach in the group's output
};

// `inputs` and `output` are as the device held them. `intended` is for the plan's definition. In order of node.
std::vector<Origin> find_origins(const Plan& plan, const std::vector<Infinities>& intended, const Group& group,
                                 const TensorMap& inputs, const Tensor& output);

// For a group of one node whose output was kept wide. Of the elements that are `too_large`, finds those that are not
// computed from `given_too_large` elements of its inputs.
std::optional<Origin> find_overflow(const Plan& plan, const std::vector<Infinities>& intended, const Group& group,
                                    const TensorMap& inputs, const Tensor& output, const Flags& too_large,
                                    const std::map<ValueId, Flags>& given_too_large);

}  // namespace wg
