#include "engine/emulator/ptx/fragments.h"

#include <algorithm>
#include <cstdio>

namespace wg::emulator::ptx {

Shape take_shape(Lowering& at) {
  Shape shape;
  const int sides =
      std::sscanf(std::string(at.take_starting("m")).c_str(), "m%3dn%3dk%3d", &shape.m, &shape.n, &shape.k);
  if (sides < 2 || shape.m <= 0 || shape.n <= 0 || shape.k < 0 || shape.m % 8 != 0 || shape.n % 8 != 0) throw Lacking{};
  return shape;
}

void multiply_add(const Matrix& left, const Matrix& right, Matrix& sums) {
  // Eight columns at a time, which compilers keep in vector registers.
  constexpr int kStep = 8;
  for (int row = 0; row < sums.rows; ++row) {
    for (int first = 0; first < sums.columns; first += kStep) {
      double* place = &sums.values[row * sums.columns + first];
      std::array<double, kStep> part{};
      for (int depth = 0; depth < left.columns; ++depth) {
        const double factor = left.values[row * left.columns + depth];
        const double* others = &right.values[depth * right.columns + first];
#pragma GCC unroll 8
        for (int i = 0; i < kStep; ++i) part[i] += factor * others[i];
      }
      for (int i = 0; i < kStep; ++i) place[i] += part[i];
    }
  }
}

Fragment::Fragment(std::vector<Reg> registers, Type type, Layout layout, int rows, int columns)
    : registers_(std::move(registers)),
      type_(type),
      layout_(layout),
      rows_(rows),
      columns_(columns),
      per_register_(std::max(4 / bytes_of(type), 1)) {
  const int64_t held = std::ssize(registers_) * per_register_ * kWarpSize;
  const int size = rows * columns;
  if (size == 0 || (layout == Layout::Opaque ? held % size != 0 : held != size)) throw Lacking{};
  for_each([&](int, Reg, int, int row, int column) {
    if (row >= rows || column >= columns) throw Lacking{};
  });
}

// Each four lanes share a row of an 8-row tile, or for the right operand a column.
std::pair<int, int> Fragment::place_of(int lane, int index, int part) const {
  const int group = lane / 4;
  const int member = lane % 4;
  const int element = index * per_register_ + part;
  const int tiles_down = rows_ > 8 ? 2 : 1;
  switch (layout_) {
    case Layout::Left:
      return {group + index % tiles_down * 8, (index / tiles_down * 4 + member) * per_register_ + part};
    case Layout::Right: return {(index * 4 + member) * per_register_ + part, group};
    case Layout::Sums:
      return {group + element / 2 % tiles_down * 8, element / 2 / tiles_down * 8 + member * 2 + element % 2};
    case Layout::Opaque: break;
  }
  const int place = (element * kWarpSize + lane) % (rows_ * columns_);
  return {place / columns_, place % columns_};
}

void Fragment::append_to(std::vector<Operand>& operands) const {
  for (const Reg reg : registers_) operands.push_back({reg, type_, static_cast<uint8_t>(per_register_)});
}

Matrix Fragment::read(const Subgroup& warp) const {
  Matrix matrix(rows_, columns_);
  for_each([&](int lane, Reg reg, int first_byte, int row, int column) {
    matrix.values[row * columns_ + column] = to_real(type_, warp[reg][lane] >> 8 * first_byte);
  });
  return matrix;
}

void Fragment::write(Subgroup& warp, const Matrix& matrix, bool saturates) const {
  const auto bits_of_sum = [&](double sum) -> uint64_t {
    if (is_float(type_)) return from_real(type_, sum, Rounding::NearestEven, saturates);
    const double limit = saturates ? 0x1p31 : 0x1p53;
    return static_cast<uint32_t>(static_cast<int64_t>(sum < limit ? std::max(sum, -limit) : limit - 1));
  };
  for_each([&](int lane, Reg reg, int first_byte, int row, int column) {
    uint64_t& held = warp[reg][lane];
    held = (first_byte == 0 ? 0 : held) | bits_of_sum(matrix.values[row * columns_ + column]) << 8 * first_byte;
  });
}

std::vector<Reg> result_registers(Lowering& at, size_t index) {
  std::vector<Reg> registers;
  for (const Symbol& symbol : at.destinations(index)) registers.push_back(symbol.reg);
  return registers;
}

std::vector<Reg> source_registers(Lowering& at, size_t index, Type element) {
  return at.sources(at.operand(index), bytes_of(element) < 4 ? Type::U32 : element);
}

}  // namespace wg::emulator::ptx
