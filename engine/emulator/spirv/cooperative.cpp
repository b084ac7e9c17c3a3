// Lowers cooperative matrices, NVIDIA's and Khronos's.
#include <algorithm>

#include "engine/base/error.h"
#include "engine/emulator/spirv/pointers.h"
#include "engine/emulator/workgroup.h"

namespace wg::emulator {
namespace {

// Which element each scalar of each lane is. Vulkan leaves this open. Khronos's matrices of 16 by 16 lie in 32 lanes as
// on NVIDIA's GPUs, which kernels for those rely on. Any other's elements are dealt to the lanes in turn, row after
// row.
class ElementPlaces {
 public:
  struct Place {
    uint64_t row, column;
  };

  ElementPlaces(SpirvContext& context, uint32_t type_id)
      : columns_(context.types[type_id].columns), width_(context.launch.subgroup_size) {
    const Spirv& type = context.module.definition(type_id);
    is_mma_ = type.op == spirv::kOpTypeCooperativeMatrix && width_ == 32 && columns_ == 16 &&
              context.types[type_id].rows == 16;
    is_right_ = is_mma_ && context.literal(type[4]) == 1;
  }

  // An element's place is the sum of its lane's and its scalar's.
  Place of_scalar(uint64_t index) const {
    if (!is_mma_) return {index * width_ / columns_, index * width_ % columns_};
    const uint64_t line = index / 4 * 8;
    const uint64_t along = index % 2 + index / 2 % 2 * 8;
    return is_right_ ? Place{along, line} : Place{line, along};
  }

  // The lanes fill lines, which are rows unless this says otherwise.
  bool lines_are_columns() const { return is_right_; }
  uint64_t lanes_in_line() const { return is_mma_ ? 4 : columns_; }
  uint64_t lane_step() const { return is_mma_ ? 2 : 1; }

  // Counted by rows.
  size_t element(uint64_t lane, uint64_t index) const {
    Place place{lane / lanes_in_line(), lane % lanes_in_line() * lane_step()};
    if (lines_are_columns()) std::swap(place.row, place.column);
    return (place.row + of_scalar(index).row) * columns_ + place.column + of_scalar(index).column;
  }

 private:
  uint64_t columns_;
  uint64_t width_;
  bool is_mma_ = false;
  bool is_right_ = false;
};

class MatrixProduct : public Custom {
 public:
  MatrixProduct(size_t rows, size_t inner, size_t columns, bool saturates)
      : rows_(rows), inner_(inner), columns_(columns), saturates_(saturates) {
    flow = Flow::AcrossLanes;
  }

  // For each lane of each operand and then of each result: its place among the elements of A, B and C.
  std::vector<uint32_t> places;

  // Its operands are the scalars of A, then of B, then of C. Doubles hold the sums of 8-bit products exactly.
  Status run(Subgroup& subgroup, Mask lanes) const override {
    const size_t width = subgroup.size();
    std::vector<double> elements(operands.size() * width);
    const uint32_t* place = places.data();
    for (const Operand& operand : operands) {
      for (size_t lane = 0; lane < width; ++lane)
        elements[*place++] = to_real(operand.type, subgroup[operand.reg][lane]);
    }
    const double* a = elements.data();
    const double* b = a + rows_ * inner_;
    double* sums = elements.data() + (rows_ + columns_) * inner_;
    for (size_t row = 0; row < rows_; ++row) {
      for (size_t k = 0; k < inner_; ++k) {
        const double factor = a[row * inner_ + k];
        for (size_t column = 0; column < columns_; ++column)
          sums[row * columns_ + column] += factor * b[k * columns_ + column];
      }
    }
    for (const Operand& result : results) {
      for_each_lane(lanes, [&](int lane) { subgroup[result.reg][lane] = rounded(result.type, elements[place[lane]]); });
      place += width;
    }
    return Status::Done;
  }

 private:
  uint64_t rounded(Type type, double sum) const {
    if (is_float(type)) return from_real(type, sum);
    const auto highest = saturates_ ? static_cast<double>(low_bits(bits_of(type) - is_signed(type))) : 0x1p62;
    const double lowest = is_signed(type) || !saturates_ ? -highest - 1 : 0;
    return static_cast<int64_t>(std::clamp(sum, lowest, std::min(highest, 0x1p62))) & low_bits(bits_of(type));
  }

  size_t rows_;
  size_t inner_;
  size_t columns_;
  bool saturates_;
};

// Whether each lane has an equal share, at the same steps from its first element.
bool is_supported(SpirvContext& context, uint32_t type_id) {
  const SpirvType& type = context.types[type_id];
  const uint32_t width = context.launch.subgroup_size;
  const bool is_regular = type.kind == SpirvType::Kind::Cooperative && type.length != 0 &&
                          uint64_t{type.length} * width == uint64_t{type.rows} * type.columns &&
                          (width % type.columns == 0 || type.columns % width == 0);
  if (is_regular && context.literal(context.module.definition(type_id)[1]) == spv::ScopeSubgroup) return true;
  context.lacks(fmt::format("cooperative matrices of {}x{} in this scope", type.rows, type.columns));
  return false;
}

// A load or store for each of a lane's scalars. The stride counts what the pointer leads to.
std::vector<Instruction> accesses(SpirvContext& context, Op op, uint32_t type_id, uint32_t pointer_id,
                                  uint32_t stride_id, uint32_t layout_id) {
  const SpirvType& type = context.types[type_id];
  const ElementPlaces places(context, type_id);
  Pointer pointer = pointer_of(context, pointer_id);
  const uint32_t layout = context.literal(layout_id);
  if (layout > 1) context.lacks("blocked layouts of cooperative matrices");
  const Reg unit = context.constant(context.types[pointer.type].size);
  Reg row_step = context.emit(Op::Multiply, Type::U64, context.reg(stride_id), unit);
  Reg column_step = context.constant(bytes_of(type.scalar));
  if (layout == 1) std::swap(row_step, column_step);
  const auto advanced = [&](Reg address, Reg row, Reg column) {
    if (row != 0) address = context.emit(Op::MultiplyAdd, Type::U64, row, row_step, address);
    return column == 0 ? address : context.emit(Op::MultiplyAdd, Type::U64, column, column_step, address);
  };
  const Reg lane = context.builtin(Builtin::Lane);
  const Reg line = context.emit(Op::Divide, Type::U32, lane, context.constant(places.lanes_in_line()));
  const Reg rank = context.emit(Op::Remainder, Type::U32, lane, context.constant(places.lanes_in_line()));
  const Reg along = context.emit(Op::Multiply, Type::U32, rank, context.constant(places.lane_step()));
  const Reg first =
      places.lines_are_columns() ? advanced(pointer.base, along, line) : advanced(pointer.base, line, along);
  std::vector<Instruction> all;
  for (uint64_t index = 0; index < type.length; ++index) {
    const auto [row, column] = places.of_scalar(index);
    pointer.base = advanced(first, context.constant(row), context.constant(column));
    all.push_back(access_through(pointer, op, type.scalar));
  }
  return all;
}

void lower_load(SpirvContext& context, const Spirv& at, uint32_t stride, uint32_t layout) {
  Regs value = context.new_registers(at.type);
  if (is_supported(context, at.type)) {
    size_t index = 0;
    for (const Instruction& one : accesses(context, Op::Load, at.type, at[0], stride, layout))
      context.add(one).result = value.at(index++);
  }
  context.define(at, std::move(value));
}

void lower_store(SpirvContext& context, const Spirv& at, uint32_t stride, uint32_t layout) {
  if (!is_supported(context, context.module.definition(at[1]).type)) return;
  const Regs value = context.regs(at[1]);
  size_t index = 0;
  for (const Instruction& one :
       accesses(context, Op::Store, context.module.definition(at[1]).type, at[0], stride, layout))
    context.add(one).b = value.at(index++);
}

void lower_cooperative_matmul(SpirvContext& context, const Spirv& at) {
  constexpr uint32_t kSaturatingAccumulation = 0x10;
  const std::array<uint32_t, 4> ids{at[0], at[1], at[2], at.result};
  context.define(at, context.new_registers(at.type));
  for (const uint32_t id : ids) {
    if (!is_supported(context, context.module.definition(id).type)) return;
  }
  const SpirvType& a = context.type_of(at[0]);
  const SpirvType& b = context.type_of(at[1]);
  const SpirvType& c = context.type_of(at[2]);
  if (a.columns != b.rows || a.rows != c.rows || b.columns != c.columns || c.rows != context.types[at.type].rows ||
      c.columns != context.types[at.type].columns)
    throw bad_input("the SPIR-V multiplies matrices whose shapes do not fit");
  const auto product =
      std::make_shared<MatrixProduct>(a.rows, a.columns, b.columns, (at[3] & kSaturatingAccumulation) != 0);
  for (size_t index = 0; index < ids.size(); ++index) {
    Type type = context.scalar_of(ids[index]);
    // Khronos's form says which are signed, in a bit for each.
    if (at.op == spirv::kOpCooperativeMatrixMulAdd) type = with_sign(type, (at[3] >> index & 1) != 0);
    for (const Reg reg : context.regs(ids[index]))
      (index < 3 ? product->operands : product->results).push_back({reg, type});
  }
  if (product->operands.size() != size_t{a.length} + b.length + c.length || product->results.size() != c.length)
    throw bad_input("the SPIR-V multiplies matrices that do not fit their types");
  const size_t sums_start = size_t{a.rows + b.columns} * a.columns;
  const std::array<size_t, 4> starts{0, size_t{a.rows} * a.columns, sums_start, sums_start};
  for (size_t index = 0; index < ids.size(); ++index) {
    const ElementPlaces places(context, context.module.definition(ids[index]).type);
    for (uint64_t scalar = 0; scalar < context.type_of(ids[index]).length; ++scalar) {
      for (uint64_t lane = 0; lane < context.launch.subgroup_size; ++lane)
        product->places.push_back(static_cast<uint32_t>(starts[index] + places.element(lane, scalar)));
    }
  }
  context.add({.op = Op::Custom, .type = c.scalar, .target = context.add_custom(product)});
}

}  // namespace

bool lower_cooperative(SpirvContext& context, const Spirv& at) {
  switch (at.op) {
    case spv::OpCooperativeMatrixLoadNV: lower_load(context, at, at[1], at[2]); break;
    case spirv::kOpCooperativeMatrixLoad: lower_load(context, at, at[2], at[1]); break;
    case spv::OpCooperativeMatrixStoreNV: lower_store(context, at, at[2], at[3]); break;
    case spirv::kOpCooperativeMatrixStore: lower_store(context, at, at[3], at[2]); break;
    case spv::OpCooperativeMatrixMulAddNV:
    case spirv::kOpCooperativeMatrixMulAdd: lower_cooperative_matmul(context, at); break;
    case spv::OpCooperativeMatrixLengthNV:
    case spirv::kOpCooperativeMatrixLength:
      context.define(at, Regs{context.constant(context.types[at[0]].length)});
      break;
    default: return false;
  }
  return true;
}

}  // namespace wg::emulator
