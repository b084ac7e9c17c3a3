// Where the values of two captures part, and how far.
#pragma once

#include "capture/analysis/diff/result_pairs.h"
#include "capture/analysis/values/site.h"

namespace wg::capture {

struct TensorChange : ValueError {
  using Place = ValuePlace;
  std::string name;  // The tensor's, or "slot 2 of NAME" where it has none.
  std::string kind;  // "input" and "weight" are given to the program; anything else is computed.
  Both<Place> places;
  PairedBy paired_by = PairedBy::Name;
  double inherited = 0;  // The largest error among what A's pass reads.
  Both<PassSite> sites;  // Only of those that a ValueDiff singles out.

  double added() const { return error > inherited ? error - inherited : 0; }
};

struct ValueDiff {
  double tolerance = kRoundingError;
  int64_t compared = 0;  // Computed tensors, as are the next four.
  int64_t differing = 0;
  int64_t unmeasured = 0;  // Those with Evidence::Statistics.
  int64_t missing = 0;     // Results that only one capture kept, and a model's outputs that neither did.
  int64_t unpaired = 0;    // Where kernels differ: those of the side with fewer that have no counterpart.
  // The first that is not known to be within the tolerance, and the one with the largest error.
  std::optional<TensorChange> first;
  std::optional<TensorChange> worst;
  // Those past the tolerance that add error, once for each place in the program. First come those that add far more
  // than they are given, then those that amplify it, each by how much they add.
  std::vector<TensorChange> ranked;
  // The first that the same kernel computes differently from the same inputs.
  std::optional<TensorChange> nondeterministic;
  bool are_its_arguments_same = false;   // If not, they are large, and may differ in their padding alone.
  bool are_its_inputs_compared = false;  // If not, nothing that was compared differs before it.
  // Those that differ, in order of execution. It is cut short at kMostListed on each side of the first.
  std::vector<TensorChange> changes;
  std::vector<TensorChange> given;  // The inputs and weights that differ.
  // For each match, the worst of what it writes; nothing where none of that was compared.
  std::vector<std::optional<ValueError>> by_match;

  static constexpr size_t kMostListed = 10'000;
  static constexpr size_t kMostRanked = 100;
};

// Tensors are matched by name, by their slots in paired passes, or where few kernels are shared, by pair_results().
// With no tolerance, values part where rounding does not explain their error.
ValueDiff diff_values(const Readers& readers, const Alignment& alignment, const PassPairs& passes,
                      std::optional<double> tolerance, const Progress& progress = no_progress);

}  // namespace wg::capture
