// Matrices whose elements are spread over the registers of a warp, and their product.
#pragma once

#include "engine/emulator/ptx/lowering.h"

namespace wg::emulator::ptx {

// The product of m × k and k × n.
struct Shape {
  int m = 0;
  int n = 0;
  int k = 0;
};

// From "m16n8k16". `k` is 0 where it is not given.
Shape take_shape(Lowering& at);

struct Matrix {
  Matrix(int row_count, int column_count)
      : rows(row_count), columns(column_count), values(static_cast<size_t>(row_count) * column_count) {}

  int rows;
  int columns;
  std::vector<double> values;  // By rows.
};

// Adds the product of `left` and `right`. Sums are kept in float64, and so are rounded only once.
void multiply_add(const Matrix& left, const Matrix& right, Matrix& sums);

class Fragment {
 public:
  // The first three are as mma and wgmma lay them out. wmma's layouts are not documented, so any will do.
  enum class Layout { Left, Right, Sums, Opaque };

  // Throws Lacking unless the registers hold the whole matrix.
  Fragment(std::vector<Reg> registers, Type type, Layout layout, int rows, int columns);

  Type type() const { return type_; }
  void append_to(std::vector<Operand>& operands) const;

  // Calls visit(lane, register, first byte in it, row, column) for each element.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (size_t index = 0; index < registers_.size(); ++index) {
      for (int lane = 0; lane < kWarpSize; ++lane) {
        for (int part = 0; part < per_register_; ++part) {
          const auto [row, column] = place_of(lane, static_cast<int>(index), part);
          visit(lane, registers_[index], part * bytes_of(type_), row, column);
        }
      }
    }
  }

  Matrix read(const Subgroup& warp) const;
  void write(Subgroup& warp, const Matrix& matrix, bool saturates) const;

 private:
  std::pair<int, int> place_of(int lane, int index, int part) const;

  std::vector<Reg> registers_;
  Type type_;
  Layout layout_;
  int rows_;
  int columns_;
  int per_register_;
};

// The registers of an operand that is a list.
std::vector<Reg> result_registers(Lowering& at, size_t index);
std::vector<Reg> source_registers(Lowering& at, size_t index, Type element);

}  // namespace wg::emulator::ptx
