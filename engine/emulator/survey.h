// Follows only the addresses of a grid that is too large to run whole, to find the workgroups that are worth running.
#pragma once

#include "engine/emulator/checks/sharing.h"
#include "engine/emulator/slice.h"
#include "engine/emulator/workgroup.h"

namespace wg::emulator {

struct Survey {
  std::optional<Addresses> followed;  // In every workgroup of the grid. Nothing where that would take too long.
  // Workgroups, by index, that leave a binding or that share a byte. Those of each instruction come first.
  std::vector<uint64_t> suspects;
  bool has_more_suspects = false;
  SharedPages shared_pages;
};

struct SurveyLimits {
  uint64_t thread_instructions = 0;
  uint64_t steps_per_workgroup = 0;
};

// It spoils the launch's memory. If it cannot take the whole grid, it takes the `sample` of indices, for its shared
// pages. `on_workgroup` may throw to stop it.
Survey survey_grid(const Program& program, Launch& launch, std::span<const uint64_t> sample, const SurveyLimits& limits,
                   const std::function<void()>& on_workgroup);

}  // namespace wg::emulator
