// Chooses among the variants of a program's kernels by timing them on the device.
#pragma once

#include "engine/gpu/program.h"

namespace wg {

using DeviceOpener = std::function<std::unique_ptr<Device>()>;

struct VariantSource {
  std::function<std::vector<std::string>(const Plan&, const Group&, const Target&)> names = variants_of;
  std::function<GroupSource(const Plan&, const Group&, const Target&, size_t)> source = generate;
};

// From 10 s on four cores down to 3 s on sixteen, in which about as many variants compile.
std::chrono::seconds default_tuning_budget();

// Gives each group that has a choice its winner's kernel, and fills in `program.tunings`. What the cache does not hold
// is tried on a second device from `open`, which takes the scratch buffers and the losers with it when it closes.
// `meanwhile` may use the device while variants compile, if any do.
void tune(Program& program, const Device& device, const DeviceOpener& open, const TuneOptions& options,
          const Progress& progress = no_progress, const VariantSource& variants = {},
          const std::function<void()>& meanwhile = {});

}  // namespace wg
