#include "capture/analysis/values/slices.h"

#include "capture/analysis/values/cursor.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

int64_t axis_size(const Shape& shape, int axis) {
  if (axis < -1 || axis >= std::ssize(shape)) throw bad_input("the shape {} has no axis {}", format_shape(shape), axis);
  return axis < 0 ? 1 : shape[static_cast<size_t>(axis)];
}

Region clip(const Shape& shape, const Slice& slice, const Region& region) {
  const int64_t rows = row_count(shape, slice);
  const int64_t columns = column_count(shape, slice);
  const int64_t row = std::clamp<int64_t>(region.row, 0, rows);
  const int64_t column = std::clamp<int64_t>(region.column, 0, columns);
  if (element_count(shape) == 0) return {row, column, 0, 0};
  return {row, column, std::clamp<int64_t>(region.rows, 0, rows - row),
          std::clamp<int64_t>(region.columns, 0, columns - column)};
}

// Calls visit(row, column, flat index) over a clipped region, in the order of memory, so that no chunk is read twice.
template <typename Visit>
void walk(const Shape& shape, const Slice& slice, const Region& region, Visit visit) {
  if (region.rows == 0 || region.columns == 0) return;
  if (slice.wrap > 0) {
    const int64_t count = element_count(shape);
    for (int64_t row = 0; row < region.rows; ++row) {
      const int64_t first = (region.row + row) * slice.wrap + region.column;
      for (int64_t column = 0; column < std::min(region.columns, count - first); ++column)
        visit(row, column, first + column);
    }
    return;
  }
  if (slice.index.size() != shape.size() || (slice.row_axis >= 0 && slice.row_axis == slice.column_axis)) {
    throw bad_input("a slice of {} needs two different axes, and an index for each axis", format_shape(shape));
  }
  const Shape strides = strides_of(shape);
  int64_t origin = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (static_cast<int>(axis) == slice.row_axis) {
      row_stride = strides[axis];
    } else if (static_cast<int>(axis) == slice.column_axis) {
      column_stride = strides[axis];
    } else if (slice.index[axis] < 0 || slice.index[axis] >= shape[axis]) {
      throw bad_input("axis {} of {} has no index {}", axis, format_shape(shape), slice.index[axis]);
    } else {
      origin += slice.index[axis] * strides[axis];
    }
  }
  origin += region.row * row_stride + region.column * column_stride;
  const bool rows_outside = slice.row_axis < slice.column_axis;
  for (int64_t outer = 0; outer < (rows_outside ? region.rows : region.columns); ++outer) {
    for (int64_t inner = 0; inner < (rows_outside ? region.columns : region.rows); ++inner) {
      const int64_t row = rows_outside ? outer : inner;
      const int64_t column = rows_outside ? inner : outer;
      visit(row, column, origin + row * row_stride + column * column_stride);
    }
  }
}

size_t cell_of(const HeatMap& map, int64_t row, int64_t column) {
  return static_cast<size_t>(row * map.rows / map.region.rows * map.columns +
                             column * map.columns / map.region.columns);
}

}  // namespace

Slice default_slice(const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  return {.row_axis = std::max(rank - 2, -1), .column_axis = rank - 1, .index = Shape(shape.size(), 0)};
}

int64_t row_count(const Shape& shape, const Slice& slice) {
  return slice.wrap > 0 ? divide_up(element_count(shape), slice.wrap) : axis_size(shape, slice.row_axis);
}

int64_t column_count(const Shape& shape, const Slice& slice) {
  return slice.wrap > 0 ? std::min(element_count(shape), slice.wrap) : axis_size(shape, slice.column_axis);
}

int64_t default_wrap(int64_t count) {
  int64_t wrap = 1;
  while (2 * wrap <= count / (2 * wrap)) wrap *= 2;
  return wrap;
}

HeatMap heat_map(const Reader& reader, const Value& value, const Slice& slice, int64_t max_rows, int64_t max_columns,
                 const Region& region, const Progress& progress) {
  constexpr int64_t kMaxSide = 16384;
  HeatMap map{.region = clip(value.shape, slice, region)};
  map.rows = std::min(map.region.rows, std::clamp<int64_t>(max_rows, 1, kMaxSide));
  map.columns = std::min(map.region.columns, std::clamp<int64_t>(max_columns, 1, kMaxSide));
  map.cells.resize(static_cast<size_t>(map.rows * map.columns));
  Cursor cursor(reader, value, progress);
  double min = INFINITY;
  double max = -min;
  walk(value.shape, slice, map.region, [&](int64_t row, int64_t column, int64_t index) {
    const double element = cursor.real(index);
    double& cell = map.cells[cell_of(map, row, column)];
    if (std::isnan(element) || std::abs(element) > std::abs(cell)) cell = element;
    if (std::isfinite(element)) {
      min = std::min(min, element);
      max = std::max(max, element);
    }
  });
  if (min <= max) {
    map.min = min;
    map.max = max;
  }
  return map;
}

std::optional<HeatMap> sampled_heat_map(const Reader& reader, const Value& value, const Slice& slice, int64_t max_rows,
                                        int64_t max_columns, const Region& region, const Progress& progress) {
  constexpr int64_t kLeastElements = int64_t{16} << 20;
  constexpr int64_t kMostChunks = 128;
  HeatMap map{.region = clip(value.shape, slice, region)};
  const Region& whole = map.region;
  if (whole.rows * whole.columns < kLeastElements) return std::nullopt;
  const auto index_at = [&](int64_t row, int64_t column) {
    int64_t found = element_count(value.shape) - 1;
    walk(value.shape, slice, {whole.row + row, whole.column + column, 1, 1},
         [&](int64_t /*row*/, int64_t /*column*/, int64_t index) { found = index; });
    return found;
  };
  // A line is a row or a column, whichever lies closer together in memory.
  const bool by_rows = slice.wrap > 0 || slice.row_axis < slice.column_axis;
  const int64_t line_elements =
      (by_rows ? index_at(0, whole.columns - 1) : index_at(whole.rows - 1, 0)) - index_at(0, 0);
  const int64_t line_chunks = size_in_bytes(as_stored(value).dtype, line_elements) / Reader::kChunkSize + 1;
  map.rows = std::min(whole.rows, std::max<int64_t>(max_rows, 1));
  map.columns = std::min(whole.columns, std::max<int64_t>(max_columns, 1));
  int64_t& lines = by_rows ? map.rows : map.columns;
  int64_t& along = by_rows ? map.columns : map.rows;
  lines = std::min(lines, std::max<int64_t>(kMostChunks / line_chunks, 8));
  if (lines * line_chunks > kMostChunks) along = std::min(along, kMostChunks / lines);
  map.cells.resize(static_cast<size_t>(map.rows * map.columns));
  Cursor cursor(reader, value, progress);
  for (int64_t cell = 0; cell < lines * along; ++cell) {
    const int64_t row = by_rows ? cell / along : cell % along;
    const int64_t column = by_rows ? cell % along : cell / along;
    const double element = cursor.real(index_at(row * whole.rows / map.rows, column * whole.columns / map.columns));
    map.cells[row * map.columns + column] = element;
    if (!std::isfinite(element)) continue;
    map.min = std::fmin(map.min, element);
    map.max = std::fmax(map.max, element);
  }
  return map;
}

std::vector<bool> cells_within(const HeatMap& map, const Shape& shape, const Slice& slice,
                               const std::vector<ElementRange>& ranges) {
  std::vector<bool> cells(map.cells.size());
  auto range = ranges.begin();
  walk(shape, slice, map.region, [&](int64_t row, int64_t column, int64_t index) {
    while (range != ranges.end() && range->end <= index) ++range;
    if (range != ranges.end() && range->first <= index) cells[cell_of(map, row, column)] = true;
  });
  return cells;
}

Tensor read_region(const Reader& reader, const Value& value, const Slice& slice, const Region& region,
                   const Progress& progress) {
  const Region clipped = clip(value.shape, slice, region);
  std::vector<std::byte> bytes(static_cast<size_t>(size_in_bytes(value.dtype, clipped.rows * clipped.columns)));
  Cursor cursor(reader, value, progress);
  walk(value.shape, slice, clipped, [&](int64_t row, int64_t column, int64_t index) {
    cursor.copy(index, bytes.data(), row * clipped.columns + column);
  });
  return tensor_from_bytes(value.dtype, {clipped.rows, clipped.columns}, std::move(bytes));
}

}  // namespace wg::capture
