// Where the values of two captures part, and how far.
#pragma once

#include "capture/analysis/diff/alignment.h"

namespace wg::capture {

// Two fp32 programs that differ only in the order of their sums stay within this relative error.
inline constexpr double kRoundingError = 1e-5;

// What an error was worked out from.
enum class Evidence {
  Hash,        // The bytes are the same.
  Bytes,       // Every element.
  Statistics,  // The bytes differ and were not kept, so the error is a lower bound.
  Shape,       // The element counts differ, or an output's shapes, and the error is infinite.
};
std::string_view name_of(Evidence evidence);

struct ValueError {
  Evidence evidence = Evidence::Hash;
  double error = 0;  // |B - A| / |A|, as relative_l2_error() has it.
  // With Evidence::Bytes, the element that differs most, and what it holds.
  std::optional<int64_t> flat_index;
  Shape index;
  Both<double> elements{};

  bool differs() const { return error > 0 || evidence == Evidence::Statistics; }
  // Whether it is known to be within the tolerance.
  bool within(double tolerance) const { return evidence != Evidence::Statistics && error <= tolerance; }
};

struct TensorChange : ValueError {
  struct Place {
    Id launch = 0;
    Id pass = 0;
    int64_t slot = 0;
    Moment moment = Moment::After;

    bool operator==(const Place&) const = default;
  };
  std::string name;  // The tensor's, or "slot 2 of NAME" where it has none.
  std::string kind;  // "input" and "weight" are given to the program; anything else is computed.
  Both<Place> places;
};

struct ValueDiff {
  double tolerance = kRoundingError;
  int64_t compared = 0;  // Computed tensors, as are the next three.
  int64_t differing = 0;
  int64_t unmeasured = 0;  // Those with Evidence::Statistics.
  int64_t missing = 0;     // Results that only one capture kept, and a model's outputs that neither did.
  // The first that is not known to be within the tolerance, and the one with the largest error.
  std::optional<TensorChange> first;
  std::optional<TensorChange> worst;
  // Those that differ, in order of execution. It is cut short at kMostListed on each side of the first.
  std::vector<TensorChange> changes;
  std::vector<TensorChange> given;  // The inputs and weights that differ.
  // For each match, the worst of what it writes; nothing where none of that was compared.
  std::vector<std::optional<ValueError>> by_match;

  static constexpr size_t kMostListed = 10'000;
};

// Tensors are matched by name, and where they have none, by their slots in paired passes.
// With no tolerance, values part where rounding does not explain their error.
ValueDiff diff_values(const Readers& readers, const Alignment& alignment, const PassPairs& passes,
                      std::optional<double> tolerance, const Progress& progress = no_progress);

}  // namespace wg::capture
