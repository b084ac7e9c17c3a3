#include "capture/code/tiles/plan.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::tiles {
namespace {

static_assert(kSlots <= kMostRepeats, "a call that stays inside L0A never has too many steps");

Tile block_size(const Operand& operand, const Shape& block) {
  const Tile grid = operand.grid;
  if (block.empty()) {
    constexpr int64_t kUsualRows = 8;
    const int64_t columns = std::min(grid.column, kSlots / std::min(grid.row, kUsualRows));
    return {std::min(grid.row, kSlots / columns), columns};
  }
  if (block.size() != 2 || block[0] < 1 || block[1] < 1)
    throw bad_input("a block is rows and columns, such as 128x256, not {}", format_shape(block));
  const Tile size{divide_up(std::min(block[0], operand.rows), kFractalRows),
                  divide_up(std::min(block[1], operand.columns), fractal_columns(operand.dtype))};
  if (size.row * size.column > kSlots) {
    throw bad_input("a block of {} {} is {} fractals, and L0A holds {}", format_shape(block), c_name_of(operand.dtype),
                    size.row * size.column, kSlots);
  }
  return size;
}

Call make_call(DType dtype, int64_t fractal, int64_t slot, int64_t repeat, int64_t src_stride, int64_t dst_gap) {
  if (repeat == 1) {
    src_stride = 1;
    dst_gap = 0;
  }
  // Where baseIdx cannot count far enough, the pointer moves instead.
  const bool is_far = fractal + (repeat - 1) * src_stride > kMostIndex;
  return {.form = dst_gap == 0 && bits_of(dtype) < 32 ? Form::Short : Form::Long,
          .dtype = dtype,
          .dst_bytes = slot * kFractalBytes,
          .src_bytes = is_far ? fractal * kFractalBytes : 0,
          .base_index = is_far ? 0 : fractal,
          .repeat = repeat,
          .src_stride = src_stride,
          .dst_gap = dst_gap};
}

// A call costs much the same up to 16 steps, so the fewest calls are the quickest. One of the two strides is always 1,
// which leaves a way where the other overflows its field.
std::vector<Call> calls_for(const Operand& operand, Tile origin, Tile size) {
  const Tile strides = operand.strides();
  const int64_t first = operand.fractal_at(origin);
  if (strides.row == size.column * strides.column && strides.column <= kMostIndex)
    return {make_call(operand.dtype, first, 0, size.row * size.column, strides.column, 0)};
  const bool by_rows = strides.row > kMostIndex || (strides.column <= kMostIndex && size.row <= size.column);
  std::vector<Call> calls;
  for (int64_t i = 0; i < (by_rows ? size.row : size.column); ++i) {
    calls.push_back(
        by_rows ? make_call(operand.dtype, first + i * strides.row, i * size.column, size.column, strides.column, 0)
                : make_call(operand.dtype, first + i * strides.column, i, size.row, strides.row, size.column - 1));
  }
  return calls;
}

}  // namespace

Plan::Plan(const Operand& operand, const Shape& block)
    : operand_(operand),
      size_(block_size(operand, block)),
      blocks_{divide_up(operand.grid.row, size_.row), divide_up(operand.grid.column, size_.column)} {}

Block Plan::block(int64_t number) const {
  if (number < 0 || number >= block_count())
    throw bad_input("there is no block {}; they go from 0 to {}", number, block_count() - 1);
  const Tile origin{number / blocks_.column % blocks_.row * size_.row, number % blocks_.column * size_.column};
  Block block{.number = number,
              .matrix = number / blocks_.column / blocks_.row,
              .first_row = origin.row * kFractalRows,
              .first_column = origin.column * fractal_columns(operand_.dtype),
              .size = {std::min(size_.row, operand_.grid.row - origin.row),
                       std::min(size_.column, operand_.grid.column - origin.column)}};
  block.rows = std::min(block_shape()[0], operand_.rows - block.first_row);
  block.columns = std::min(block_shape()[1], operand_.columns - block.first_column);
  block.calls = calls_for(operand_, {block.matrix * operand_.grid.row + origin.row, origin.column}, block.size);
  for (const Call& call : block.calls) block.cost.add(cost_of(call));
  return block;
}

// Only the last row and the last column of blocks can differ from the first block.
Cost Plan::cost() const {
  const Tile last{blocks_.row - 1, blocks_.column - 1};
  Cost matrix;
  matrix.add(block(0).cost, last.row * last.column);
  matrix.add(block(last.column).cost, last.row);
  matrix.add(block(last.row * blocks_.column).cost, last.column);
  matrix.add(block(last.row * blocks_.column + last.column).cost);
  Cost total;
  total.add(matrix, operand_.batch);
  return total;
}

std::string Plan::listing(int64_t first, int64_t end) const {
  std::string text = fmt::format("__ca__ {0}* dst;\n__gm__ {0}* src;\n", c_name_of(operand_.dtype));
  for (int64_t number = first; number < end; ++number) {
    const Block one = block(number);
    if (number > first) text += "mad();\n";
    text += fmt::format("// Block {}: {}rows {}-{}, columns {}-{}\n", number,
                        operand_.batch > 1 ? fmt::format("matrix {}, ", one.matrix) : "", one.first_row,
                        one.first_row + one.rows - 1, one.first_column, one.first_column + one.columns - 1);
    for (const Call& call : one.calls) text += format_call(call) + "\n";
  }
  return text;
}

std::string describe_blocks(const Plan& plan) {
  return counted(plan.block_count(), "block", "blocks") + " of " + format_shape(plan.block_shape());
}

}  // namespace wg::tiles
