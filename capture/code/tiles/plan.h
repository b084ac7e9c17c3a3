// Cuts an operand into blocks that fit L0A, and writes the calls that load each. A block is made when it is asked for.
#pragma once

#include <vector>

#include "capture/code/tiles/operand.h"

namespace wg::tiles {

struct Block {
  int64_t number = 0;
  int64_t matrix = 0;
  int64_t first_row = 0;  // These four are in elements, without the padding.
  int64_t first_column = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  Tile size;  // Its fractals fill the slots from 0, row by row.
  std::vector<Call> calls;
  Cost cost;
};

class Plan {
 public:
  // `block` is rows and columns of elements, which are rounded up to fractals and must fit L0A. Left empty, it fills
  // L0A as nearly as the matrix allows, starting from 128 rows.
  explicit Plan(const Operand& operand, const Shape& block = {});

  const Operand& operand() const { return operand_; }
  // In elements, with the padding.
  Shape block_shape() const { return {size_.row * kFractalRows, size_.column * fractal_columns(operand_.dtype)}; }
  int64_t block_count() const { return operand_.batch * blocks_.row * blocks_.column; }
  // Numbered along the rows of each matrix in turn.
  Block block(int64_t number) const;
  // Of loading every block once.
  Cost cost() const;

  // C that read_calls() reads back, for the blocks from `first` up to `end`.
  std::string listing(int64_t first, int64_t end) const;

 private:
  Operand operand_;
  Tile size_;
  Tile blocks_;  // In one matrix.
};

// "4 blocks of 128x256".
std::string describe_blocks(const Plan& plan);

}  // namespace wg::tiles
