// Which results of one recording stand for which of another, where the two share few kernels: eager and compiled, or
// fp32 and fp16.
#pragma once

#include "capture/analysis/diff/results.h"

namespace wg::capture {

enum class PairedBy {
  Name,     // A tensor's, or a kernel's with its slot.
  Scope,    // The alignment pairs their passes, and they have as many elements.
  Content,  // They have as many elements, and these are alike.
  Order,    // They have as many elements, and lie in the same place among the other pairs.
};
std::string_view name_of(PairedBy basis);

struct ResultPair {
  Both<size_t> results{};
  PairedBy basis = PairedBy::Content;
};

// In A's order. Each result is in one pair at most, and most of those that a fused kernel never stores are in none.
std::vector<ResultPair> pair_results(const Readers& readers, const Both<std::vector<Result>>& results,
                                     const PassPairs& passes, const Progress& progress);

}  // namespace wg::capture
