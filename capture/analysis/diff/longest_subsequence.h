// A longest common subsequence of two sequences that may differ anywhere.
#pragma once

#include "capture/analysis/diff/sequence.h"

namespace wg::capture {

// It takes time in step with the product of the lengths, over 64, and memory in step with their sum.
std::vector<Both<size_t>> longest_subsequence(std::span<const size_t> a, std::span<const size_t> b,
                                              const Progress& progress);

}  // namespace wg::capture
