// A warp's matrix instructions: mma, wmma, ldmatrix, stmatrix and movmatrix.
#include "engine/emulator/ptx/fragments.h"

namespace wg::emulator::ptx {
namespace {

using Layout = Fragment::Layout;

void emit_product(Lowering& at, const Fragment& result, const Fragment& left, const Fragment& right,
                  const Fragment& sums) {
  const bool saturates = at.take("satfinite");
  at.take("rn");
  Action action{.flow = Custom::Flow::AcrossLanes};
  for (const Fragment* operand : {&left, &right, &sums}) operand->append_to(action.operands);
  result.append_to(action.results);
  at.converge_warp();
  at.emit_action(std::move(action), [=](Subgroup& warp, Mask /*lanes*/) {
    Matrix total = sums.read(warp);
    multiply_add(left.read(warp), right.read(warp), total);
    result.write(warp, total, saturates);
  });
}

void lower_mma(Lowering& at) {
  at.ignore({"sync", "aligned"});
  const auto [m, n, k] = take_shape(at);
  if (at.take_one({"row", "col"}) != 0 || !at.take("col")) throw Lacking{};
  const std::array types{at.take_type(), at.take_type(), at.take_type(), at.take_type()};
  emit_product(at, {result_registers(at, 0), types[0], Layout::Sums, m, n},
               {source_registers(at, 1, types[1]), types[1], Layout::Left, m, k},
               {source_registers(at, 2, types[2]), types[2], Layout::Right, k, n},
               {source_registers(at, 3, types[3]), types[3], Layout::Sums, m, n});
}

// Programs do rely on where the elements of a 16 × 16 accumulator are.
Fragment wmma_sums(std::vector<Reg> registers, Type type, const Shape& shape) {
  return {std::move(registers), type, shape.m == 16 ? Layout::Sums : Layout::Opaque, shape.m, shape.n};
}

// The types are those of the result and the sums, with those of the factors between them unless they are f16.
void lower_wmma_product(Lowering& at) {
  at.ignore({"row", "col"});
  const Shape shape = take_shape(at);
  std::vector<Type> types{at.take_type(), at.take_type()};
  while (at.has_format()) types.push_back(at.take_type());
  const Type factor = types.size() == 2 ? Type::F16 : types[1];
  emit_product(at, wmma_sums(result_registers(at, 0), types.front(), shape),
               {source_registers(at, 1, factor), factor, Layout::Opaque, shape.m, shape.k},
               {source_registers(at, 2, factor), factor, Layout::Opaque, shape.k, shape.n},
               wmma_sums(source_registers(at, 3, types.back()), types.back(), shape));
}

// The lanes move a matrix as one, so their accesses are ordered with those before and after.
void emit_transfer(Lowering& at, Action action, std::function<void(Subgroup&, Mask)> run) {
  at.converge_warp(kOrders);
  at.emit_action(std::move(action), std::move(run));
  at.converge_warp(kOrders);
}

void move_element(Subgroup& warp, bool loads, int lane, Space space, uint64_t address, int size, Reg reg,
                  int first_byte) {
  if ((warp.present() >> lane & 1) == 0) return;
  loads ? warp.load(lane, space, address, size, reg, first_byte)
        : warp.store(lane, space, address, size, reg, first_byte);
}

void lower_wmma(Lowering& at) {
  enum Part { kLeftPart, kRightPart };
  at.ignore({"sync", "aligned"});
  if (at.take("mma")) return lower_wmma_product(at);
  const bool loads = at.take_one({"store", "load"}) == 1;
  const int part = at.take_one({"a", "b", "c", "d"});
  const bool by_rows = at.take_one({"col", "row"}) == 1;
  const Shape shape = take_shape(at);
  const Type type = at.take_type();
  const int rows = part == kRightPart ? shape.k : shape.m;
  const int columns = part == kLeftPart ? shape.k : shape.n;
  const std::vector<Reg> registers = loads ? result_registers(at, 0) : source_registers(at, 1, type);
  const Fragment fragment =
      part > kRightPart ? wmma_sums(registers, type, shape) : Fragment(registers, type, Layout::Opaque, rows, columns);
  const Address address = at.address(loads ? 1 : 0, at.take_space());
  const Reg stride = at.operand_count() > 2 ? at.source(2, Type::U32) : at.constant(by_rows ? columns : rows);

  const bool may_be_global = address.space != Space::Shared;
  Action action{
      {{address.base, Type::U64}, {stride}}, {}, Custom::Flow::Memory, address.space, !loads && may_be_global};
  fragment.append_to(loads ? action.results : action.operands);
  emit_transfer(at, std::move(action), [=](Subgroup& warp, Mask lanes) {
    const uint64_t start = address.in(warp, std::countr_zero(lanes));
    const uint64_t step = warp[stride][std::countr_zero(lanes)];
    fragment.for_each([&](int lane, Reg reg, int first_byte, int row, int column) {
      const uint64_t element = by_rows ? row * step + column : column * step + row;
      move_element(warp, loads, lane, address.space, start + element * bytes_of(type), bytes_of(type), reg, first_byte);
    });
  });
}

// ldmatrix and stmatrix. Each 8 × 8 matrix takes the addresses of its rows from eight lanes.
void lower_matrix_transfer(Lowering& at) {
  const bool loads = at.name() == "ldmatrix";
  at.ignore({"sync", "aligned", "m8n8", "b16"});
  const bool transposes = at.take("trans");
  const size_t count = size_t{1} << at.take_one({"x1", "x2", "x4"});
  const std::vector<Reg> registers = loads ? result_registers(at, 0) : source_registers(at, 1, Type::U32);
  if (registers.size() != count) at.fail("has a vector of another length");
  const Address address = at.address(loads ? 1 : 0, at.take_space());

  Action action{{{address.base, Type::U64}}, {}, Custom::Flow::Memory, address.space};
  for (const Reg reg : registers) (loads ? action.results : action.operands).push_back({reg});
  emit_transfer(at, std::move(action), [=](Subgroup& warp, Mask lanes) {
    std::array<uint64_t, kWarpSize> rows{};
    for (int lane = 0; lane < kWarpSize; ++lane) rows[lane] = address.in(warp, lane);
    for (size_t matrix = 0; matrix < count; ++matrix) {
      const uint64_t* own_rows = &rows[8 * matrix];
      for_each_lane(lanes, [&](int lane) {
        const int group = lane / 4;
        const int pair = lane % 4 * 2;
        if (!transposes)
          return move_element(warp, loads, lane, address.space, own_rows[group] + 2 * pair, 4, registers[matrix], 0);
        for (const int half : {0, 1})
          move_element(warp, loads, lane, address.space, own_rows[pair + half] + 2 * group, 2, registers[matrix],
                       2 * half);
      });
    }
  });
}

void lower_transpose(Lowering& at) {
  at.ignore({"sync", "aligned", "m8n8", "trans", "b16"});
  const Fragment source({at.source(1, Type::U32)}, Type::U16, Layout::Left, 8, 8);
  const Reg result = at.destination(0);
  Action action{.results = {{result}}, .flow = Custom::Flow::AcrossLanes};
  source.append_to(action.operands);
  at.converge_warp();
  at.emit_action(std::move(action), [=](Subgroup& warp, Mask lanes) {
    const Matrix matrix = source.read(warp);
    for_each_lane(lanes, [&](int lane) {
      const double* column = &matrix.values[lane % 4 * 16 + lane / 4];
      warp[result][lane] = static_cast<uint64_t>(column[0]) | static_cast<uint64_t>(column[8]) << 16;
    });
  });
}

}  // namespace

Lowerers matrix_lowerers() {
  return {{"mma", lower_mma},
          {"wmma", lower_wmma},
          {"ldmatrix", lower_matrix_transfer},
          {"stmatrix", lower_matrix_transfer},
          {"movmatrix", lower_transpose}};
}

}  // namespace wg::emulator::ptx
