// What emulating a capture's kernels adds to its coverage, and what it takes away.
#pragma once

#include "capture/analysis/kernels/kernel_checks.h"
#include "capture/analysis/values/coverage.h"

namespace wg::capture {

// "pass 3 (softmax)".
std::string name_of_checked_pass(const Reader& reader, Id pass);

// Machine code and passes that the user left out can never be checked, so they are no shortfall.
void add_kernel_coverage(const Reader& reader, const KernelChecks& all, Coverage& coverage);

}  // namespace wg::capture
