// Chooses which passes of a capture to emulate.
#pragma once

#include "capture/analysis/kernels/kernel_checks.h"

namespace wg::capture {

// In order: the first with kept inputs of each kernel, at each of its first few grids, and those with `faults`. Of a
// kernel that has no pass with kept inputs, its first.
std::vector<Id> first_passes(const Reader& reader, const std::vector<Fault>& faults);

struct FurtherPasses {
  std::vector<Id> chosen;
  int64_t left_out = 0;  // Those with snapshots that are not known to repeat one that is emulated.
};
// As many as take a few seconds, by what the `first` ones took: those with other arguments or sizes, and then those
// with other inputs.
FurtherPasses further_passes(const Reader& reader, const std::vector<PassCheck>& first);

}  // namespace wg::capture
