// Interval arithmetic over a group's steps. From the statistics of its inputs alone, it shows that most groups cannot
// hide an overflow or a bad index, which spares them a closer look.
#pragma once

#include <functional>

#include "engine/plan/masks.h"
#include "engine/plan/plan.h"
#include "engine/tensor/stats.h"

namespace wg {

struct Doubts {
  // One of its nodes may make a NaN or an Inf, or outgrow its intended type, without the output's showing it.
  bool hides_values = false;
  // One of its inputs or steps lies wholly near fp32's denormals.
  bool has_tiny_values = false;
  // Its Gathers and Scatters whose indices may be out of range.
  std::vector<ValueId> indexers;
};

// `stats_of` gives null for a value that memory does not hold.
Doubts doubts_about(const Plan& plan, const std::vector<Infinities>& intended, const Group& group,
                    const std::function<const TensorStats*(ValueId)>& stats_of);

// Whether the group makes no NaN or Inf from the finite elements of its inputs.
bool keeps_finite(const Plan& plan, const std::vector<Infinities>& intended, const Group& group,
                  const std::function<const TensorStats*(ValueId)>& stats_of);

}  // namespace wg
