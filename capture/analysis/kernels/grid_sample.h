// Chooses which workgroups of a pass to emulate, and runs them.
#pragma once

#include "capture/analysis/kernels/kernel_checks.h"
#include "engine/emulator/checks/checks.h"

namespace wg::capture {

inline constexpr uint64_t kThreadInstructionsPerPass = 50'000'000;

// It fills in the check's counts, and what it leaves out. `on_workgroup` is given each that is run under the checks,
// and nothing for any other. It may throw to stop.
emulator::Ending run_sample(const Reader& reader, emulator::Workgroup& workgroup, emulator::Checks& checks,
                            const KernelCheckOptions& options, PassCheck& check,
                            const std::function<void(std::optional<emulator::Dim3>)>& on_workgroup);

}  // namespace wg::capture
