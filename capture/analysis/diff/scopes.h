// Aligns two captures by where in the program their passes came from, so that other kernels can do the same work.
#pragma once

#include "capture/analysis/diff/alignment.h"

namespace wg::capture {

// Whether each runs many of its passes under operators that the other lacks, as an eager and a compiled run do.
bool have_other_operators(const Readers& readers, const Progress& progress);

// `by` is any but Kernel. The steps are given with their passes, in order of id, and get their matches and pairs.
Alignment align_by_scope(const Readers& readers, AlignBy by, PassPairs& passes, const Progress& progress);

}  // namespace wg::capture
