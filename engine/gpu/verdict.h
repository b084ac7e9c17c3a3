// Which of a kernel's variants are right, and which of those wins.
#pragma once

#include <functional>
#include <optional>

#include "engine/gpu/trial.h"

namespace wg {

// The results are by variant, for those that ran. Where they differ, the right one is the baseline's. If it has none,
// or no variant shares it, the right one is that which most variants give, and between equals the earliest.
void judge_results(const std::map<size_t, TrialResult>& results, double tolerance,
                   const std::function<std::optional<Tensor>()>& baseline, std::vector<Candidate>& candidates);

// The fastest, if it beats the most promising one that works by more than the noise. Where none was seen to work, the
// first untried one; failing that the first that runs, so that its fault can be examined.
size_t winner_of(const std::vector<Candidate>& candidates);

}  // namespace wg
