// Two axes of a stored value, as a heat map or as exact elements. `progress` is called for each chunk that is read.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

// Two axes of a value. An axis of -1 has one element, which is how vectors and scalars are shown.
struct Slice {
  int row_axis = -1;
  int column_axis = -1;
  Shape index;  // One for each axis; those of the two shown are ignored.
  // Where positive, the axes are ignored, and the elements are laid out in order in rows of this many. The last row may
  // be short.
  int64_t wrap = 0;
};

// The last two axes, at index 0 of the rest.
Slice default_slice(const Shape& shape);
int64_t row_count(const Shape& shape, const Slice& slice);
int64_t column_count(const Shape& shape, const Slice& slice);

// A power of two that wraps so many elements into something near a square.
int64_t default_wrap(int64_t count);

// Flat indices, from `first` up to but not including `end`.
struct ElementRange {
  int64_t first = 0;
  int64_t end = 0;
  bool operator==(const ElementRange&) const = default;
};

// A rectangle of a slice. Whatever lies past the slice's edge is cut off, so the default is all of it.
struct Region {
  int64_t row = 0;
  int64_t column = 0;
  int64_t rows = INT64_MAX;
  int64_t columns = INT64_MAX;
};

struct HeatMap {
  Region region;  // What it covers.
  int64_t rows = 0;
  int64_t columns = 0;
  // Row-major. A cell is NaN if any of its elements is, else infinite if any is, else the one of largest magnitude.
  std::vector<double> cells;
  double min = NAN;  // Of the region's finite elements, as is max.
  double max = NAN;
};

// Row r of the region falls in the cell row r * rows / region.rows, and columns likewise.
HeatMap heat_map(const Reader& reader, const Value& value, const Slice& slice, int64_t max_rows, int64_t max_columns,
                 const Region& region = {}, const Progress& progress = no_progress);

// A first look at a region that heat_map() would take long over, and otherwise nothing. Each cell is one of its
// elements, from a few hundred chunks at most.
std::optional<HeatMap> sampled_heat_map(const Reader& reader, const Value& value, const Slice& slice, int64_t max_rows,
                                        int64_t max_columns, const Region& region,
                                        const Progress& progress = no_progress);

// For each cell of a value's heat map, whether it covers an element of the ranges, which are in order.
std::vector<bool> cells_within(const HeatMap& map, const Shape& shape, const Slice& slice,
                               const std::vector<ElementRange>& ranges);

// The exact elements of a region, as a matrix of the value's type. A short row is filled up with zeros.
Tensor read_region(const Reader& reader, const Value& value, const Slice& slice, const Region& region,
                   const Progress& progress = no_progress);

}  // namespace wg::capture
