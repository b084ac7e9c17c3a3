#include "capture/code/tiles/operand.h"

#include <algorithm>
#include <charconv>

#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::tiles {

std::string_view name_of(Layout layout) { return layout == Layout::RowMajor ? "row-major" : "column-major"; }

Shape read_shape(std::string_view text) {
  Shape shape;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data();;) {
    const auto [next, error] = std::from_chars(at, end, shape.emplace_back());
    if (error != std::errc{} || shape.back() < 1) break;
    if (next == end && shape.size() >= 2) return shape;
    if (next == end || *next != 'x') break;
    at = next + 1;
  }
  throw bad_input("a shape is rows and columns of 1 or more, such as 32x48 or 12x128x64, not '{}'", text);
}

Operand::Operand(const Shape& shape, DType type, Layout order) : dtype(read_type(name_of(type))), layout(order) {
  // Padded to 512 bytes an element at worst, every count of bytes still fits 64 bits.
  constexpr int64_t kMostElements = int64_t{1} << 52;
  if (shape.size() < 2) throw bad_input("a matrix has rows and columns, and {} has not", format_shape(shape));
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 1) throw bad_input("the matrix {} is empty, so nothing is loaded", format_shape(shape));
    if (size > kMostElements / count) throw bad_input("no memory could hold a matrix of {}", format_shape(shape));
    count *= size;
  }
  rows = shape[shape.size() - 2];
  columns = shape.back();
  batch = count / rows / columns;
  grid = {divide_up(rows, kFractalRows), divide_up(columns, fractal_columns(dtype))};
}

double Operand::padding_share() const {
  return static_cast<double>(padding_bytes()) / static_cast<double>(fractals() * kFractalBytes);
}

int64_t Operand::fractal_at(Tile place) const {
  const int64_t row = place.row % grid.row;
  return (place.row - row) * grid.column + row * strides().row + place.column * strides().column;
}

Tile Operand::place_of(int64_t fractal) const {
  const int64_t matrix = fractal / (grid.row * grid.column);
  return {matrix * grid.row + fractal / strides().row % grid.row, fractal / strides().column % grid.column};
}

std::string describe(const Operand& operand) {
  return fmt::format("{}{}x{} {}{} as {}x{} fractals of {}x{}, {}",
                     operand.batch > 1 ? fmt::format("{} matrices of ", operand.batch) : "", operand.rows,
                     operand.columns, c_name_of(operand.dtype), operand.batch > 1 ? ", each" : "", operand.grid.row,
                     operand.grid.column, kFractalRows, fractal_columns(operand.dtype), name_of(operand.layout));
}

std::string describe_padding(const Operand& operand) {
  if (operand.padding_bytes() == 0) return "none";
  return fmt::format("{} ({:.1f}%)", format_bytes(operand.padding_bytes()), operand.padding_share() * 100);
}

}  // namespace wg::tiles
