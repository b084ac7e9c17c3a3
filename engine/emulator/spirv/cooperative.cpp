// Lowers cooperative matrices, NVIDIA's and Khronos's. A matrix's elements, row after row, are dealt to the lanes in
// turn: element e is in lane e % size, as that lane's scalar e / size.
#include <algorithm>

#include "engine/base/error.h"
#include "engine/emulator/spirv/pointers.h"
#include "engine/emulator/workgroup.h"

namespace wg::emulator {
namespace {

class MatrixProduct : public Custom {
 public:
  MatrixProduct(size_t rows, size_t inner, size_t columns, bool saturates)
      : rows_(rows), inner_(inner), columns_(columns), saturates_(saturates) {
    flow = Flow::AcrossLanes;
  }

  // Its operands are the scalars of A, then of B, then of C. Doubles hold the sums of 8-bit products exactly.
  Status run(Subgroup& subgroup, Mask lanes) const override {
    const size_t width = subgroup.size();
    std::vector<double> elements;
    elements.reserve(operands.size() * width);
    for (const Operand& operand : operands) {
      for (size_t lane = 0; lane < width; ++lane)
        elements.push_back(to_real(operand.type, subgroup[operand.reg][lane]));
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
    for (size_t index = 0; index < results.size(); ++index) {
      const Operand& result = results[index];
      for_each_lane(lanes,
                    [&](int lane) { subgroup[result.reg][lane] = rounded(result.type, sums[index * width + lane]); });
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
std::vector<Instruction> accesses(SpirvContext& context, Op op, const SpirvType& type, uint32_t pointer_id,
                                  uint32_t stride_id, uint32_t layout_id) {
  Pointer pointer = pointer_of(context, pointer_id);
  const uint32_t layout = context.literal(layout_id);
  if (layout > 1) context.lacks("blocked layouts of cooperative matrices");
  const Reg unit = context.constant(context.types[pointer.type].size);
  Reg row_step = context.emit(Op::Multiply, Type::U64, context.reg(stride_id), unit);
  Reg column_step = context.constant(bytes_of(type.scalar));
  if (layout == 1) std::swap(row_step, column_step);
  const auto advanced = [&](Reg address, Reg element) {
    const Reg row = context.emit(Op::Divide, Type::U32, element, context.constant(type.columns));
    const Reg column = context.emit(Op::Remainder, Type::U32, element, context.constant(type.columns));
    if (row != 0) address = context.emit(Op::MultiplyAdd, Type::U64, row, row_step, address);
    return column == 0 ? address : context.emit(Op::MultiplyAdd, Type::U64, column, column_step, address);
  };
  const Reg first = advanced(pointer.base, context.builtin(Builtin::Lane));
  std::vector<Instruction> all;
  for (uint64_t index = 0; index < type.length; ++index) {
    pointer.base = advanced(first, context.constant(index * context.launch.subgroup_size));
    all.push_back(access_through(pointer, op, type.scalar));
  }
  return all;
}

void lower_load(SpirvContext& context, const Spirv& at, uint32_t stride, uint32_t layout) {
  Regs value = context.new_registers(at.type);
  if (is_supported(context, at.type)) {
    size_t index = 0;
    for (const Instruction& one : accesses(context, Op::Load, context.types[at.type], at[0], stride, layout))
      context.add(one).result = value.at(index++);
  }
  context.define(at, std::move(value));
}

void lower_store(SpirvContext& context, const Spirv& at, uint32_t stride, uint32_t layout) {
  if (!is_supported(context, context.module.definition(at[1]).type)) return;
  const Regs value = context.regs(at[1]);
  size_t index = 0;
  for (const Instruction& one : accesses(context, Op::Store, context.type_of(at[1]), at[0], stride, layout))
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
  if (a.columns != b.rows || a.rows != c.rows || b.columns != c.columns || c.length != context.types[at.type].length)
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
