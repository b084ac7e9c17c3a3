// A recording's passes summed by where they came from, with the work that their operators' shapes give.
#pragma once

#include "capture/analysis/time/iterations.h"
#include "capture/analysis/time/operator_work.h"
#include "capture/analysis/time/totals.h"

namespace wg::capture {

// The passes of one launch that have one stack, and one operator with one set of inputs.
struct Site {
  Id launch = 0;
  Id stack = 0;
  Totals totals;
  // Of all its timed passes. An operator's kernels share its work in proportion to their times.
  double flops = 0;
  double bytes = 0;
  // As in OperatorWork.
  OperatorWork::Kind kind = OperatorWork::Kind::Other;
  int64_t element_bytes = 0;
  bool is_unaligned = false;
  bool is_frameworks_own = false;  // Whether the kernel came with the framework, so that its user cannot change it.
};

// Where iterations are set apart, of the steady ones. None where the runs repeat one list of steps.
// From the capture's index, or else from all its passes.
std::vector<Site> find_sites(const Reader& reader, const Progress& progress = no_progress);
std::vector<Site> measure_sites(const Reader& reader, const Iterations& iterations, const Progress& progress);
void add_to_index(IndexFile& index, const std::vector<Site>& sites);

// That of the pass's innermost scope.
OperatorWork operator_work_of(const Reader& reader, const Pass& pass);

}  // namespace wg::capture
