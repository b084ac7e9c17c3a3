// Applies the fault rules to one pass.
#pragma once

#include "capture/analysis/values/fault_rules.h"

namespace wg::capture {

PassVerdict examine_pass(const PassFacts& pass, const PassRole& role, RuleMemory& memory);

// The sentence of a `near_limit` warning.
std::string describe_nearness(DType dtype);

}  // namespace wg::capture
