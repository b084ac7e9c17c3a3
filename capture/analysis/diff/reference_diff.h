// A capture's values against arrays that another runtime gave, by name.
#pragma once

#include "capture/analysis/diff/values.h"
#include "engine/tensor/npy_set.h"

namespace wg::capture {

struct ReferenceDiff {
  // Errors are relative to the arrays. The capture is side A of each place and site, and side B has none.
  ValueDiff values;
  std::vector<std::string> unknown;  // The arrays whose names mean nothing in the capture, or whose values it lacks.
  std::vector<std::string> fused;    // Those of a model's tensors that never reach memory.
};

// A name is a model's tensor's; or in a recording a module's path or a range's name, for its output, or a binding's.
ReferenceDiff diff_reference(const Reader& reader, const std::vector<NamedArray>& arrays,
                             std::optional<double> tolerance, const Progress& progress = no_progress);

}  // namespace wg::capture
