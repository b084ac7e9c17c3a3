#include "engine/emulator/spirv/types.h"

#include <algorithm>

#include "engine/base/error.h"

namespace wg::emulator {
namespace {

using Kind = SpirvType::Kind;

constexpr uint64_t kMostScalars = 1 << 17;
constexpr uint64_t kMostBytes = uint64_t{1} << 31;
constexpr uint32_t kMostDepth = 64;

uint64_t aligned(uint64_t offset, uint64_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

SpirvType scalar_type(Type type, Kind kind = Kind::Scalar) {
  const auto size = static_cast<uint64_t>(bytes_of(type));
  return {.kind = kind, .scalar = type, .size = size, .alignment = size, .scalar_count = 1};
}

Type number_type(std::string_view name) {
  for (auto type = Type::U8; type <= Type::F64; type = static_cast<Type>(static_cast<int>(type) + 1)) {
    if (name_of(type) == name) return type;
  }
  throw bad_input("the SPIR-V has a number type that the emulator lacks");
}

}  // namespace

const SpirvType& SpirvTypes::operator[](uint32_t id) const {
  const auto found = types_.find(id);
  if (found == types_.end()) throw bad_input("the SPIR-V uses %{} as a type, which it is not", id);
  return found->second;
}

SpirvType SpirvTypes::sequence(Kind kind, uint32_t element, uint32_t length, uint32_t stride) const {
  constexpr uint32_t kMostComponents = 16;
  const SpirvType& inner = (*this)[element];
  const bool holds_its_kind = inner.kind == (kind == Kind::Matrix ? Kind::Vector : Kind::Scalar);
  if (kind != Kind::Array && (!holds_its_kind || (kind != Kind::Cooperative && length > kMostComponents)))
    throw bad_input("the SPIR-V has a malformed vector or matrix type");
  SpirvType type{kind, inner.scalar, element, length, stride == 0 ? aligned(inner.size, inner.alignment) : stride};
  type.size = std::min(type.stride * length, kMostBytes);
  type.alignment = inner.alignment;
  type.scalar_count = std::min(inner.scalar_count * length, kMostBytes);
  type.depth = inner.depth + 1;
  type.has_array = kind == Kind::Array;
  return type;
}

SpirvType SpirvTypes::structure(const spirv::Instruction& at) const {
  SpirvType type{Kind::Structure};
  for (uint32_t index = 0; index < at.operands.size(); ++index) {
    const SpirvType& inner = (*this)[at[index]];
    const auto decoration = [&](spv::Decoration kind) { return module_.decoration(at.result, kind, index); };
    const uint64_t offset = decoration(spv::DecorationOffset).value_or(aligned(type.size, inner.alignment));
    const MatrixLayout layout{decoration(spv::DecorationMatrixStride).value_or(0),
                              decoration(spv::DecorationRowMajor).has_value()};
    type.members.push_back({at[index], offset, type.scalar_count, layout});
    const uint64_t size = inner.kind == Kind::Matrix ? module_.member_size(at, index) : inner.size;
    type.size = std::min(std::max(type.size, offset + size), kMostBytes);
    type.alignment = std::max(type.alignment, inner.alignment);
    type.scalar_count = std::min(type.scalar_count + inner.scalar_count, kMostBytes);
    type.depth = std::max(type.depth, inner.depth + 1);
    type.has_array |= inner.has_array;
    if (index == 0) type.scalar = inner.scalar;
  }
  return type;
}

void SpirvTypes::add(const spirv::Instruction& at, std::array<uint32_t, 2> lengths, uint32_t subgroup_size) {
  const uint32_t stride = module_.decoration(at.result, spv::DecorationArrayStride).value_or(0);
  SpirvType type;
  switch (at.op) {
    case spv::OpTypeBool: type = scalar_type(Type::Bool); break;
    case spv::OpTypeInt:
    case spv::OpTypeFloat: type = scalar_type(number_type(module_.scalar_of(at.result))); break;
    case spv::OpTypeVector: type = sequence(Kind::Vector, at[0], at[1], 0); break;
    case spv::OpTypeMatrix: type = sequence(Kind::Matrix, at[0], at[1], 0); break;
    case spv::OpTypeArray: type = sequence(Kind::Array, at[0], lengths[0], stride); break;
    case spv::OpTypeRuntimeArray: type = sequence(Kind::Array, at[0], 0, stride); break;
    case spv::OpTypeStruct: type = structure(at); break;
    case spv::OpTypeForwardPointer: types_.try_emplace(at[0], scalar_type(Type::U64, Kind::Pointer)); return;
    case spv::OpTypePointer:
      type = scalar_type(Type::U64, Kind::Pointer);
      type.storage_class = at[0];
      type.element = at[1];
      type.stride = stride;
      break;
    case spv::OpTypeCooperativeMatrixNV:
    case spirv::kOpTypeCooperativeMatrix:
      type = sequence(Kind::Cooperative, at[0], lengths[0] * lengths[1] / subgroup_size, 0);
      type.rows = lengths[0];
      type.columns = lengths[1];
      break;
    case spv::OpTypeImage:
    case spv::OpTypeSampledImage:
    case spv::OpTypeSampler: type.kind = Kind::Image; break;
    default: break;
  }
  // A type that was defined twice could hold itself.
  const auto [held, is_new] = types_.try_emplace(at.result);
  if (type.depth > kMostDepth || (!is_new && at.op != spv::OpTypePointer))
    throw bad_input("the SPIR-V's type %{} is malformed", at.result);
  held->second = std::move(type);
}

Component SpirvTypes::component(uint32_t type, uint64_t index, MatrixLayout layout) const {
  const SpirvType& outer = (*this)[type];
  if (outer.kind == Kind::Structure) {
    const SpirvType::Member& member = outer.members.at(index);
    return {member.type, member.offset, member.first_scalar, member.layout};
  }
  if (outer.kind < Kind::Vector || outer.kind == Kind::Image) throw bad_input("the SPIR-V indexes into a scalar");
  uint64_t stride = outer.stride;
  if (layout.stride != 0 && outer.kind == Kind::Matrix) stride = layout.is_row_major ? outer.alignment : layout.stride;
  if (layout.is_row_major && outer.kind == Kind::Vector) stride = layout.stride;
  return {outer.element, index * stride, index * (*this)[outer.element].scalar_count, layout};
}

uint64_t SpirvTypes::component_count(uint32_t type) const {
  const SpirvType& outer = (*this)[type];
  if (outer.scalar_count > kMostScalars)
    throw bad_input("the SPIR-V has a value of {} scalars, which is too large to emulate", outer.scalar_count);
  if (outer.scalar_count == 0) return 0;
  return outer.kind == Kind::Structure ? outer.members.size() : outer.length;
}

std::vector<Scalar> SpirvTypes::scalars(uint32_t type, MatrixLayout layout) const {
  const SpirvType& outer = (*this)[type];
  if (outer.kind == Kind::Scalar || outer.kind == Kind::Pointer) return {{outer.scalar, 0}};
  std::vector<Scalar> all;
  for (uint64_t index = 0, count = component_count(type); index < count; ++index) {
    const Component inner = component(type, index, layout);
    for (const Scalar& scalar : scalars(inner.type, inner.layout))
      all.push_back({scalar.type, inner.offset + scalar.offset});
  }
  return all;
}

std::vector<std::string> SpirvTypes::scalar_names(uint32_t type) const {
  const SpirvType& outer = (*this)[type];
  if (outer.kind == Kind::Scalar || outer.kind == Kind::Pointer) return {""};
  std::vector<std::string> all;
  for (uint32_t index = 0, count = static_cast<uint32_t>(component_count(type)); index < count; ++index) {
    std::string prefix = fmt::format("[{}]", index);
    if (outer.kind == Kind::Vector && count <= 4) prefix = {'.', "xyzw"[index]};
    if (const std::string name = module_.name(type, index); !name.empty()) prefix = "." + name;
    for (const std::string& rest : scalar_names(component(type, index).type)) all.push_back(prefix + rest);
  }
  return all;
}

}  // namespace wg::emulator
