// A batch of matrices as it lies in global memory: padded to whole fractals, one matrix after another.
#pragma once

#include "capture/code/tiles/call.h"
#include "engine/tensor/tensor.h"

namespace wg::tiles {

// The order of a matrix's fractals. The elements inside one are always row-major.
enum class Layout { RowMajor, ColumnMajor };
std::string_view name_of(Layout layout);

// A place or a size, in fractals. As a place in an operand, its row counts on through the batch.
struct Tile {
  int64_t row = 0;
  int64_t column = 0;

  bool operator==(const Tile&) const = default;
};

// "32x48" or "12x128x64". Throws on anything else, and on a size of 0.
Shape read_shape(std::string_view text);

struct Operand {
  // All but the last two axes are the batch. Throws on an empty or impossibly large shape, or a type outside the seven.
  Operand(const Shape& shape, DType type, Layout order);

  int64_t fractals() const { return batch * grid.row * grid.column; }
  int64_t bytes() const { return batch * rows * columns * element_bytes(dtype); }
  int64_t padding_bytes() const { return fractals() * kFractalBytes - bytes(); }
  // Of what is moved.
  double padding_share() const;

  // How far apart the fractals of neighbouring rows, and of neighbouring columns, are numbered.
  Tile strides() const { return layout == Layout::RowMajor ? Tile{grid.column, 1} : Tile{1, grid.row}; }
  int64_t fractal_at(Tile place) const;
  Tile place_of(int64_t fractal) const;

  DType dtype;
  Layout layout;
  int64_t batch = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  Tile grid;  // Of one matrix.
};

// "32x48 half as 2x3 fractals of 16x16, column-major".
std::string describe(const Operand& operand);
// "1.50 KiB (25.0%)", or "none".
std::string describe_padding(const Operand& operand);

}  // namespace wg::tiles
