// What a replayed kernel left at a slot, against what it should have.
#pragma once

#include "capture/sources/replay/bench.h"
#include "capture/sources/replay/expectation.h"

namespace wg::capture {

// Some elements of a slot.
struct Elements {
  int64_t count = 0;
  int64_t first = 0;  // A flat index.

  void add(int64_t element) { first = count++ == 0 ? element : first; }
};

struct SlotVerdict {
  size_t slot = 0;  // Among the scene's.
  Elements differing;
  // Relative L2, over what was written. NaN where the capture has only a hash, which differs.
  double error = 0;
  double tolerance = 0;
  // Where the two differ most.
  int64_t worst = 0;
  double expected = 0;
  double actual = 0;
  Elements unwritten;  // The original writes them, and the edit does not.
  Elements stray;      // The reverse.

  bool is_identical() const { return differing.count == 0 && !std::isnan(error); }
  bool is_within_tolerance() const { return error <= tolerance; }
};

// With no tolerance, each slot has that of its type's rounding.
std::vector<SlotVerdict> against_capture(const Reader& reader, const Scene& scene, const Outcome& original,
                                         std::optional<double> tolerance);
std::vector<SlotVerdict> against_original(const Scene& scene, const Outcome& original, const Outcome& edited,
                                          std::optional<double> tolerance);
// Over every element that the user gives, written or not.
SlotVerdict against_expectation(const Expectation& expected, const Outcome& outcome, std::optional<double> tolerance);

}  // namespace wg::capture
