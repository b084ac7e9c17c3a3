// A value's extreme elements, its course along one axis, and its statistics over a program's iterations.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

enum class Extreme { Largest, Smallest, LargestMagnitude };

struct RankedElement {
  int64_t element = 0;  // A flat index.
  double value = 0;
};

// The most extreme finite elements first, and of equal ones the earliest.
std::vector<RankedElement> find_extremes(const Reader& reader, const Value& value, Extreme extreme, size_t count,
                                         const Progress& progress = no_progress);

// Some elements in a row, or one pass's tensor. The three figures are of the finite elements, and NaN with none.
struct ProfilePoint {
  int64_t place = 0;  // On the axis: an index or an iteration.
  double min = NAN;
  double max = NAN;
  double mean = NAN;
  bool has_nan = false;
  bool has_inf = false;
  Id pass = 0;
};

// The element at the place i is the one at the flat index `origin` + i × `stride`.
struct ElementLine {
  int64_t origin = 0;
  int64_t stride = 1;
  int64_t count = 0;
  bool operator==(const ElementLine&) const = default;
};

// From one place up to another. A point that stands for several lies at the first that is not finite, or else at the
// one of largest magnitude.
std::vector<ProfilePoint> profile_line(const Reader& reader, const Value& value, const ElementLine& line, int64_t first,
                                       int64_t end, int64_t most_points, const Progress& progress = no_progress);

struct SlotProfile {
  bool is_by_iteration = false;  // Otherwise a point's place is its pass.
  std::vector<ProfilePoint> points;
};

// Of the passes that come from the same place in the program. Where an iteration has several, each has the same turn
// in its own as this one. It needs no bytes, and reads only the candidates, which are in order and include all such
// passes.
SlotProfile profile_slot(const Reader& reader, Id pass, int64_t slot, Moment moment, std::span<const Id> candidates,
                         const Progress& progress = no_progress);

}  // namespace wg::capture
