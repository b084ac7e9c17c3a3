// Runs a group twice over poisoned memory, which shows what it leaves unwritten, overruns or computes differently.
#pragma once

#include "engine/check/steps.h"
#include "engine/gpu/runner.h"

namespace wg {

struct Trial {
  struct Overrun {
    int tensor = 0;
    int64_t bytes = 0;
    int64_t first_byte = 0;  // from the tensor's end
  };
  Tensor first;
  Tensor second;  // what memory is left holding
  Flags unwritten;
  Flags unstable;
  std::vector<Overrun> overruns;
};

// The passes from `first_step` up to `end_step` are one group's, and its inputs must be in place.
Trial run_poisoned(Runner& runner, int first_step, int end_step);

}  // namespace wg
