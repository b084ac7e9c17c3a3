// Runs many workgroups of a launch, and chooses which.
#pragma once

#include "engine/emulator/workgroup.h"

namespace wg::emulator {

// Runs every workgroup, unobserved, on `cores` threads (0 for all). They start in order, so one may wait for an earlier
// one. It gives the first ending other than Finished, if there is one, and the instructions of all.
Ending run_grid(const Program& program, Launch& launch, unsigned cores = 0,
                uint64_t step_limit = Workgroup::kDefaultStepLimit);

// Up to `count` workgroups, the most telling first: the grid's corners, their neighbours, the middles of its edges and
// faces, and then others from all over it.
std::vector<Dim3> sample_grid(const Dim3& grid, uint64_t count);

}  // namespace wg::emulator
