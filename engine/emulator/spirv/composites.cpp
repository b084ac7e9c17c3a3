// Lowers constants, and the instructions that take composites apart and put them together.
#include <cstring>

#include "engine/emulator/spirv/context.h"

namespace wg::emulator {
namespace {

constexpr uint32_t kUndefinedComponent = UINT32_MAX;

void lower_scalar_constant(SpirvContext& context, const Spirv& at) {
  const std::string bytes = context.module.bytes_of(at);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes.data(), std::min(bytes.size(), sizeof bits));
  const Type type = context.types[at.type].scalar;
  context.define(at, Regs{context.constant(type == Type::Bool ? bits != 0 : bits & low_bits(bits_of(type)))});
}

void construct(SpirvContext& context, const Spirv& at) {
  const size_t count = context.types.scalars(at.type).size();
  Regs all;
  for (const uint32_t id : at.operands) {
    const Regs part = context.regs(id);
    if (all.size() <= count) all.insert(all.end(), part.begin(), part.end());
  }
  // One scalar fills a cooperative matrix.
  if (all.size() == 1) all.assign(count, Reg{all[0]});
  context.define(at, std::move(all));
}

size_t first_scalar(const SpirvContext& context, uint32_t composite, std::span<const uint32_t> indices) {
  Component reached{context.module.definition(composite).type};
  size_t first = 0;
  for (const uint32_t index : indices) {
    reached = context.types.component(reached.type, index);
    first += reached.first_scalar;
  }
  return first;
}

void extract(SpirvContext& context, const Spirv& at) {
  const Regs& whole = context.value(at[0]).regs;
  size_t next = first_scalar(context, at[0], at.from(1));
  Regs part(context.types.scalars(at.type).size());
  for (Reg& reg : part) reg = whole.at(next++);
  context.define(at, std::move(part));
}

void insert(SpirvContext& context, const Spirv& at) {
  Regs whole = context.regs(at[1]);
  size_t next = first_scalar(context, at[1], at.from(2));
  for (const Reg reg : context.regs(at[0])) whole.at(next++) = reg;
  context.define(at, std::move(whole));
}

void shuffle(SpirvContext& context, const Spirv& at) {
  Regs both = context.regs(at[0]);
  for (const Reg reg : context.regs(at[1])) both.push_back(reg);
  Regs result;
  for (const uint32_t index : at.from(2)) result.push_back(index == kUndefinedComponent ? 0 : both.at(index));
  context.define(at, std::move(result));
}

void access_dynamically(SpirvContext& context, const Spirv& at) {
  const bool inserts = at.op == spv::OpVectorInsertDynamic;
  const Type type = context.types[at.type].scalar;
  const Reg chosen = context.reg(at[inserts ? 2 : 1]);
  Regs vector = context.regs(at[0]);
  Reg extracted = 0;
  for (size_t index = 0; index < vector.size(); ++index) {
    const Reg is_chosen = context.compare(Type::U32, kEqual, chosen, context.constant(index));
    if (inserts) {
      vector[index] = context.select(type, is_chosen, context.reg(at[1]), vector[index]);
    } else {
      extracted = context.select(type, is_chosen, vector[index], extracted);
    }
  }
  context.define(at, inserts ? vector : Regs{extracted});
}

void transpose(SpirvContext& context, const Spirv& at) {
  const Regs matrix = context.regs(at[0]);
  const size_t rows = context.types[at.type].length;
  Regs result;
  for (size_t row = 0; row < std::min(rows, matrix.size()); ++row) {
    for (size_t index = row; index < matrix.size(); index += rows) result.push_back(matrix[index]);
  }
  context.define(at, std::move(result));
}

}  // namespace

bool lower_composite(SpirvContext& context, const Spirv& at) {
  switch (at.op) {
    case spv::OpConstantTrue:
    case spv::OpConstantFalse: context.define(at, Regs{context.constant(at.op == spv::OpConstantTrue)}); break;
    case spv::OpConstant:
    case spv::OpSpecConstant:
    case spv::OpSpecConstantTrue:
    case spv::OpSpecConstantFalse: lower_scalar_constant(context, at); break;
    case spv::OpConstantNull: context.define(at, Regs(context.types.scalars(at.type).size(), 0)); break;
    // Nothing writes them, so they stay uninitialised.
    case spv::OpUndef: context.define(at, context.new_registers(at.type)); break;
    case spv::OpConstantComposite:
    case spv::OpSpecConstantComposite:
    case spv::OpCompositeConstruct: construct(context, at); break;
    case spv::OpCompositeExtract: extract(context, at); break;
    case spv::OpCompositeInsert: insert(context, at); break;
    case spv::OpVectorShuffle: shuffle(context, at); break;
    case spv::OpVectorExtractDynamic:
    case spv::OpVectorInsertDynamic: access_dynamically(context, at); break;
    case spv::OpTranspose: transpose(context, at); break;
    case spv::OpCopyObject:
    case spv::OpCopyLogical: context.values[at.result] = SpirvValue(context.value(at[0])); break;
    default: return false;
  }
  return true;
}

}  // namespace wg::emulator
